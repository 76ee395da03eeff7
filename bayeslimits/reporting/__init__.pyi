from . import figures as figures
from ._from_studies import Outcome as Outcome, summarise as summarise, summarise_surface as summarise_surface
from .labelling import labelled as labelled
from .look import Look as Look
from .report.write import Report as Report, write_report as write_report
from .text.tables import Table as Table
from .views import tables_of as tables_of
