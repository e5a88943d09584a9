"""A step's function: the one that this process gave to its job, or else the one that its recipe names."""

from dataclasses import dataclass
from typing import Any

from hybridray.derive.function import Extractor
from hybridray.derive.refreshing import remembered
from hybridray.derive.refreshing.environment import changed_among
from hybridray.derive.refreshing.folders import working_in
from hybridray.derive.refreshing.recording import outline_of
from hybridray.derive.refreshing.resolving import Resolver, files_in
from hybridray.derive.refreshing.steps import Step
from hybridray.errors import NotFound


@dataclass(frozen=True)
class Found:
    function: Any
    options: dict[str, Any]  # those that are the same in every scope, `init` and `prepare` among them
    is_remembered: bool

    def extractor(self) -> Extractor:
        return Extractor(self.function, **self.options)


def find(warehouse: str, step: Step, resolver: Resolver, keeps_changed: bool) -> Found:
    """Raises `NotFound`, or whatever the user's module raises when it is imported."""
    recipe = step.recipe
    options = {name: resolver.resolve(value) for name, value in recipe.options.items()}
    if given := remembered.recall(warehouse, step.derivation.stamps[0]):
        # An edited function may be meant for another version, which only its next job can tell.
        given = given if "version" in options else given.latest()
        return Found(given.function, options | {"init": given.init, "prepare": given.prepare}, True)
    if not recipe.code:
        raise NotFound(recipe.lacking)
    with working_in(recipe.folder):
        code = {name: resolver.resolve(value) for name, value in recipe.code.items()}
        found = Found(code.pop("function"), options | code, False)
        _refuse_a_guess(step, found.extractor(), keeps_changed)
    return found


def _refuse_a_guess(step: Step, extractor: Extractor, keeps_changed: bool) -> None:
    """A function may differ from the job's by the user's edit, but not by how it was found."""
    recipe = step.recipe
    has_same_outline = outline_of(extractor) == recipe.outline
    scripts = dict(files_in(dict(recipe.code), "script"))
    is_unedited = scripts and not any(scripts.values())
    stored = step.derivation.fingerprint
    if is_unedited and extractor.fingerprint_among([stored]) != stored:
        raise NotFound(
            f"the function is not the same as when {min(scripts)} ran, though that script has not been "
            "edited. Run the script, or move the function into a module"
        )
    edited = [file for file, is_edited in files_in(dict(recipe.code), "source") if is_edited]
    if edited and not (has_same_outline and extractor.is_that_of(step.derivation)):
        raise NotFound(
            f"it has changed, and so has {edited[0]}, which holds its arguments. Run the job again"
        )
    if (variables := changed_among(recipe.environment)) and not keeps_changed:
        raise NotFound(
            f"it reads the environment variable {variables[0]}, which is not as it was for the job. Set it "
            'as it was, or give if_changed="keep" if the results do not depend on it'
        )
    if not (has_same_outline or keeps_changed):
        raise NotFound(
            f"its code or settings differ from those that ran as version {extractor.version}. Run the job "
            'again, or give if_changed="keep" if that version still holds'
        )
