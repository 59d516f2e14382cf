"""Measure which arguments each attribute and method of a distribution follows."""

from __future__ import annotations

import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution, kl_divergence

from autolint.models.tensor.distribution_table import Link
from tools.probing.measure import FREED, REFUSALS

_NAMES = """Bernoulli Beta Binomial Categorical Cauchy Chi2 ContinuousBernoulli Dirichlet
Exponential FisherSnedecor Gamma Geometric Gumbel HalfCauchy HalfNormal InverseGamma Kumaraswamy
Laplace LogNormal LogisticNormal LowRankMultivariateNormal Multinomial MultivariateNormal
NegativeBinomial Normal OneHotCategorical OneHotCategoricalStraightThrough Pareto Poisson
RelaxedBernoulli RelaxedOneHotCategorical StudentT Uniform VonMises Weibull"""
_ATTRIBUTES = ("mean", "mode", "variance", "stddev")
_MATRICES = ("covariance_matrix", "precision_matrix", "scale_tril", "cov_factor")
_SIZES = {"df": 5.0, "df1": 5.0, "df2": 5.0, "high": 3.0, "alpha": 3.0, "concentration": 3.0}

Use = Callable[[Distribution], Any]


def _sample(name: str) -> Any:
    if name == "total_count":
        return 4
    if name == "temperature":
        return torch.tensor(0.5)
    if name in _MATRICES:
        return torch.eye(3) * 1.5
    return torch.tensor([0.2, 0.3, 0.4]) + _SIZES.get(name, 1.0 if "concentration" in name else 0)


def _link(build: Callable[[], Distribution], leaf: Tensor, use: Use) -> Link | None:
    def fails(result: Tensor) -> bool:
        try:
            torch.autograd.grad(result.sum(), leaf, allow_unused=True)
        except RuntimeError as error:
            if FREED not in str(error):
                raise
            return True
        return False

    distribution = build()
    result = use(distribution)
    if not result.requires_grad:
        return None
    fails(result)
    if fails(use(distribution)):
        return "shares"
    return "holds" if fails(result) else "flows"


def _uses(plain: Distribution, parameters: list[str]) -> dict[str, Use]:
    value = plain.sample()
    return {
        **{name: operator.attrgetter(name) for name in (*_ATTRIBUTES, *parameters)},
        "rsample": lambda d: d.rsample(),
        "entropy": lambda d: d.entropy(),
        "log_prob": lambda d: d.log_prob(value),
        "cdf": lambda d: d.cdf(value),
        "icdf": lambda d: d.icdf(torch.full_like(value, 0.3)),
        "kl_from": lambda d: kl_divergence(d, plain),
        "kl_to": lambda d: kl_divergence(plain, d),
    }


def _form(kind: Any, given: list[str], parameters: list[str]) -> dict[str, Any]:
    arguments = {name: _sample(name) for name in given}
    plain = kind(**arguments)
    members = {}
    for member, use in _uses(plain, parameters).items():
        links = {}
        try:
            if not isinstance(first := use(plain), Tensor):
                continue
            for name in (each for each in given if isinstance(arguments[each], Tensor)):
                leaf = arguments[name].clone().requires_grad_()
                options = {**arguments, name: leaf}
                if link := _link(functools.partial(kind, **options), leaf, use):
                    links[name] = link
        except (*REFUSALS, NotImplementedError):
            continue
        members[member] = [first is use(plain), links]
    return members


def _row(name: str) -> list[Any]:
    kind = getattr(torch.distributions, name)
    signature = inspect.signature(kind).parameters
    parameters = [each for each in signature if each != "validate_args"]
    alternatives = [each for each in parameters if signature[each].default is None]
    fixed = [each for each in parameters if each not in alternatives]
    choices = [[*fixed, each] for each in alternatives] or [fixed]
    forms = {" ".join(each[len(fixed) :]): _form(kind, each, parameters) for each in choices}
    plain = kind(**{each: _sample(each) for each in choices[0]})
    return [parameters, not plain.sample().is_floating_point(), forms]


def probe_distributions(only: Collection[str] | None = None) -> Mapping[str, Any]:
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        return {name: _row(name) for name in _NAMES.split() if only is None or name in only}
