"""Which definition a job runs under: the current one, an earlier one that comes back, or a candidate.

An edit stops a job until `if_changed` is given, so that it neither recomputes millions of objects unasked nor
mixes two versions' results.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import chain, islice

from hybridray.derive.function import Extractor, Returns
from hybridray.errors import FunctionChanged, Invalid
from hybridray.model import cells, derived, inference
from hybridray.model.catalogue import Catalogue
from hybridray.model.cells import FAILURE, STAMP
from hybridray.model.derived import derivation_in
from hybridray.model.feature_recipes import FeatureRecipe
from hybridray.model.types import (
    BUILT_IN_TYPES,
    DataType,
    Definition,
    Derivation,
    Feature,
    FeatureType,
    checked_name,
)
from hybridray.model.values import KIND_OF_CLASS
from hybridray.objects.read.columns import every_cell
from hybridray.objects.read.pages import Pages
from hybridray.objects.storage import Storage

IF_CHANGED = ("stop", "recompute", "keep")
KEPT_DEFINITIONS = 8  # earlier ones, of each feature
SAMPLED_CELLS = 20_000  # to find the one that is least missed


def define(
    storage: Storage,
    collection: str,
    extractors: Mapping[str, Extractor],
    inputs: tuple[str, ...],
    if_changed: str,
    recipes: Mapping[str, FeatureRecipe],
) -> DataType:
    """The collection's type as the job is to see it, with each name defined as its extractor's result.

    If one is refused, none is defined.
    """
    check_if_changed(if_changed)
    before = storage.data_type(collection)
    derivations = {
        checked_name("feature", name): Derivation(
            inputs,
            each.fingerprint_among(_fingerprints(before, name)),
            (_new_stamp(),),
            each.mimes,
            each.returns is not None,
            each.dependencies,
        )
        for name, each in extractors.items()
    }

    def with_one(data_type: DataType, name: str) -> DataType:
        derivation = replace(derivations[name], recipe=recipes[name])
        if extractors[name].expands:
            derivation = replace(derivation, children=name)
        if not (data_type.holds_files and inputs == ("data",)):
            derivation = replace(derivation, mimes=())
        wanted = declared(storage.known_catalogue(), name, extractors[name].returns, derivation)
        if name not in data_type.features:
            return _proposing(data_type, wanted)
        if not data_type.features[name].derivation:
            raise Invalid(f"{name!r} is a stored feature of {collection}; give the result another name")
        if data_type.is_expansion(name) != extractors[name].expands:
            job = "expand" if data_type.is_expansion(name) else "extract"
            raise Invalid(f"{name!r} of {collection} is computed by `{job}`; give the result another name")
        return _redefined(storage, data_type, wanted, if_changed)

    before.needed_for(inputs)
    data_type = storage.alter_type(collection, lambda old: reduce(with_one, derivations, old))
    for name, derivation in derivations.items():
        definition = data_type.candidates.get(name) or derived.current(data_type, name)
        if not definition or not _is_same(definition, derivation):
            raise derived.overtaken(name)
        data_type = derived.for_job(data_type, name, derivation_in(definition).stamps[0])
    return data_type


def check_if_changed(choice: str) -> None:
    if choice not in IF_CHANGED:
        raise Invalid(f"if_changed is 'recompute' or 'keep', not {choice!r}")


def adopt_if_free(storage: Storage, collection: str, name: str, stamp: str) -> None:
    """Makes a candidate that has no result the current definition, unless that would hide any."""

    def change(data_type: DataType) -> DataType:
        adopted = derived.for_job(data_type, name, stamp)
        replaces = adopted is not data_type and name in data_type.features
        return data_type if replaces and has_results(storage, data_type, name) else adopted

    storage.alter_type(collection, change)


def learn(data_type: DataType, name: str, stamp: str, sorts: Mapping[str, str | None]) -> DataType:
    """The type once a job has a result, with what that shows: the sort of `name`, and those of its fields."""
    data_type = derived.for_job(data_type, name, stamp)
    derivation, learnt = derived.derivation_of(data_type, name), []
    for key, sort in sorts.items():
        feature = data_type.features.get(key) or Feature(key, None, derivation)
        learnt.append(inference.having_seen(feature, sort) if sort else feature)
    return data_type.with_features(learnt)


def ids_with_results(storage: Storage, data_type: DataType, name: str) -> Iterator[bytes]:
    for page in Pages(storage, data_type, [name]).scan(first=64):
        for id, result in zip(page.ids, page.results(name), strict=True):
            if result and result[:1] != FAILURE:
                yield id


def has_results(storage: Storage, data_type: DataType, name: str) -> bool:
    return next(ids_with_results(storage, data_type, name), None) is not None


def forget_failures(storage: Storage, collection: str, name: str, stamp: str) -> None:
    """For a feature that holds nothing else: once the cause is mended, a plain rerun does every object."""

    def change(data_type: DataType) -> DataType:
        if derived.for_job(data_type, name, stamp) is not data_type:
            return data_type  # a candidate's are forgotten when it is next proposed
        return data_type.with_features(_without_failures(derived.current(data_type, name)))

    storage.alter_type(collection, change)


def _fingerprints(data_type: DataType, name: str) -> list[str]:
    if not ((feature := data_type.features.get(name)) and (own := feature.derivation)):
        return []
    return [own.fingerprint, *(derivation_in(each).fingerprint for each in own.earlier)]


def _redefined(storage: Storage, data_type: DataType, wanted: Definition, if_changed: str) -> DataType:
    name, new = wanted[0].name, derivation_in(wanted)
    old = _declaring(derived.current(data_type, name), wanted)
    derived.adopting(data_type, wanted)  # inputs that lead back to it are refused, whatever else is
    undeclared = derivation_in(old).declared and not new.declared  # a wrong returns= may be taken back
    if (
        _is_same(old, new)
        and _fits(old, wanted)
        and (not undeclared or has_results(storage, data_type, name))
    ):
        return derived.withdrawing(data_type, name).with_features(_continued(old, wanted))
    earlier = derivation_in(old).earlier
    back = next(
        (_continued(each, wanted) for each in earlier if _is_same(each, new) and _fits(each, wanted)), ()
    )
    if if_changed == "recompute" or not has_results(storage, data_type, name):
        if back and has_results(storage, derived.adopting(data_type, back), name):
            return derived.adopting(data_type, _without_failures(back))  # only some of them are left
        return _proposing(_with_room(storage, data_type, name), wanted)
    if if_changed != "keep":
        anew = "go back to this one, whose remaining results return" if back else "do them all again"
        raise FunctionChanged(
            f"{name!r} holds results of another function, or of other inputs or settings. Give "
            f'if_changed="recompute" to {anew}, or "keep" to keep them and do only what is missing'
        )
    if not _fits(old, wanted):
        raise Invalid(f"the results in {name!r} are of another type, so they cannot be kept")
    own = back if back and _fits(old, back) else wanted
    stamps = tuple(dict.fromkeys(derivation_in(own).stamps + derivation_in(old).stamps))
    recipe = derivation_in(own).recipe
    recipe = recipe and recipe.after(FeatureRecipe(scopes=derivation_in(old).scopes))  # for kept results
    kept = derived.under(_merged(old, own), replace(new, stamps=stamps, recipe=recipe))
    return derived.adopting(_with_room(storage, data_type, name), kept)


def _declaring(old: Definition, wanted: Definition) -> Definition:
    types = {feature.name: feature.type for feature in wanted if feature.type}
    return tuple(inference.declaring(each, types[each.name]) if each.name in types else each for each in old)


def _proposing(data_type: DataType, wanted: Definition) -> DataType:
    """Jobs of one function share a candidate, so that they can start together on parts of a collection."""
    known, new = data_type.candidates.get(wanted[0].name), derivation_in(wanted)
    if known and _is_same(known, new) and derived.under(known, new) == wanted:
        old = derivation_in(known)
        # A run on all objects that gave no result must not make a later trial count for all.
        recipe = new.recipe and new.recipe.after(old.recipe and old.recipe.in_parts())
        wanted = _without_failures(derived.under(wanted, replace(new, stamps=old.stamps, recipe=recipe)))
    return derived.proposing(data_type, wanted)


def _without_failures(definition: Definition) -> Definition:
    return derived.under(definition, replace(derivation_in(definition), failure_stamp=_new_stamp()))


def _with_room(storage: Storage, data_type: DataType, name: str) -> DataType:
    """Forgets the earlier definition with the fewest cells, so that many small trials cost no large run."""
    derivation = derived.derivation_of(data_type, name)
    if len(derivation.earlier) < KEPT_DEFINITIONS:
        return data_type
    pages = every_cell(storage.metastore, data_type.stored_name, data_type.stored_feature(name))
    counts = Counter(cells.stamp_of(cell) for *_, cell in islice(chain.from_iterable(pages), SAMPLED_CELLS))
    needed = derivation.last_without_limit  # it says which objects a refresh takes
    spare = [each for each in reversed(derivation.earlier) if derivation_in(each) is not needed]
    least = min(spare, key=lambda each: sum(counts[s] for s in derivation_in(each).stamps))
    rest = replace(derivation, earlier=tuple(each for each in derivation.earlier if each is not least))
    return data_type.with_features(derived.under(derived.current(data_type, name), rest))


def _is_same(definition: Definition, new: Derivation) -> bool:
    """A definition with no second digest is taken on trust, once."""
    old = derivation_in(definition)
    same_code = (old.fingerprint, old.inputs) == (new.fingerprint, new.inputs)
    return same_code and old.dependencies in ("", new.dependencies)


def _fits(old: Definition, wanted: Definition) -> bool:
    """Whether the types that are declared agree with those of stored results."""
    held = {feature.name: feature.type for feature in old if feature.type_name != "unknown"}
    return all(new.type_name == "unknown" or new.type == held.get(new.name, new.type) for new in wanted)


def _continued(old: Definition, wanted: Definition) -> Definition:
    """A definition whose function runs again."""
    new = derivation_in(wanted)
    recipe = new.recipe and new.recipe.after(derivation_in(old).recipe)
    if recipe and not recipe.scopes and not derivation_in(old).recipe:  # a trial on a feature of format 1
        recipe = replace(recipe, scopes=derivation_in(old).scopes)
    derivation = replace(derivation_in(old), mimes=new.mimes, dependencies=new.dependencies, recipe=recipe)
    return derived.under(_merged(old, wanted), derivation)


def _merged(old: Definition, new: Definition) -> Definition:
    """The features of both, which fit."""
    features = {feature.name: feature for feature in old}
    for feature in new:
        if (known := features.setdefault(feature.name, feature)).type_name == "unknown":
            features[feature.name] = feature
        elif known.seen or feature.seen:
            seen = inference.sorts_in(known) | inference.sorts_in(feature)
            features[feature.name] = replace(known, seen=tuple(sorted(seen)))
    return tuple(features.values())


def _new_stamp() -> str:
    return os.urandom(STAMP).hex()


def declared(catalogue: Catalogue, name: str, returns: Returns | None, derivation: Derivation) -> Definition:
    def feature_type(given: object) -> FeatureType:
        if isinstance(given, str):
            return catalogue.cell_type(given)
        if isinstance(given, type) and given in KIND_OF_CLASS:
            return BUILT_IN_TYPES[KIND_OF_CLASS[given]]
        raise Invalid(f"returns= takes the name of a feature type, such as 'Vector', not {given!r}")

    if not isinstance(returns, Mapping):
        return (Feature(name, None if returns is None else feature_type(returns), derivation),)
    fields = [
        Feature(f"{name}.{checked_name('field', key)}", feature_type(returns[key]), derivation)
        for key in returns
    ]
    return (Feature(name, None, derivation, has_fields=True), *fields)
