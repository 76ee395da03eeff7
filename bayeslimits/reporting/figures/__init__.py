"""Figures of results. Each function takes `ax=` and `look=`, returns what it drew on, and changes no global style."""

from bayeslimits.reporting.figures.comparisons import plot_expected, plot_intervals, plot_prior_sensitivity
from bayeslimits.reporting.figures.coverage import plot_belt, plot_coverage
from bayeslimits.reporting.figures.curves import plot_log_likelihood, plot_r_function
from bayeslimits.reporting.figures.densities import plot_posterior, plot_posteriors
from bayeslimits.reporting.figures.draws import plot_pairs, plot_traces
from bayeslimits.reporting.figures.nuisances import plot_correlations, plot_counts, plot_impacts, plot_ranking
from bayeslimits.reporting.figures.regions import plot_regions
from bayeslimits.reporting.figures.saving import save_figure
from bayeslimits.reporting.figures.scans import plot_exclusion, plot_r_map, plot_scan
from bayeslimits.reporting.figures.stacks import plot_stack
from bayeslimits.reporting.look import Look

__all__ = [
    "Look",
    "plot_belt",
    "plot_correlations",
    "plot_counts",
    "plot_coverage",
    "plot_exclusion",
    "plot_expected",
    "plot_impacts",
    "plot_intervals",
    "plot_log_likelihood",
    "plot_pairs",
    "plot_posterior",
    "plot_posteriors",
    "plot_prior_sensitivity",
    "plot_r_function",
    "plot_r_map",
    "plot_ranking",
    "plot_regions",
    "plot_scan",
    "plot_stack",
    "plot_traces",
    "save_figure",
]
