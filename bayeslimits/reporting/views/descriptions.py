"""The views of priors, models and likelihoods, which a notebook shows before there is any limit."""

from bayeslimits.models.base import Model
from bayeslimits.priors.base import Prior
from bayeslimits.reporting.text.phrases import engine_text, likelihood_line, prior_words
from bayeslimits.reporting.views.base import Facts, View, model_facts, view_of
from bayeslimits.results.likelihood import Likelihood


@view_of.register(Prior)
class PriorView(View[Prior]):
    def subject(self) -> Facts:
        return [("Prior", prior_words(self.result))]


@view_of.register(Model)
class ModelView(View[Model]):
    def subject(self) -> Facts:
        priors = (prior if isinstance(prior, str) else prior_words(prior) for prior in self.result.priors)
        return [*model_facts(self.result), ("Priors", "\n".join(priors))]


@view_of.register(Likelihood)
class LikelihoodView(View[Likelihood]):
    def subject(self) -> Facts:
        own = ("Likelihood", likelihood_line(self.result, None)), ("Engine", engine_text(self.result))
        return [*model_facts(self.result.model), *own]
