"""Fits a recipe on rows in memory, with no job."""

from dataclasses import replace

from seqbeam.transforms.encoding.fitting import batch_of
from seqbeam.transforms.encoding.validation import Validator
from seqbeam.transforms.operations.counting import Observer, fit_of, no_counts
from seqbeam.transforms.operations.fits import MomentsFit
from seqbeam.transforms.operations.fitted_folder import StoredRecipe
from seqbeam.transforms.operations.program import Program
from seqbeam.transforms.operations.recipe import Recipe, stored_recipe
from seqbeam.transforms.operations.recipe_file import RecipeFile


def fitted(recipe, schema, rows, earlier=None):
    """`recipe` is YAML text or a dict, and `rows` are dicts or a batch."""
    if isinstance(recipe, str):
        stored = StoredRecipe(RecipeFile(recipe, "recipe.yaml"))
    else:
        stored = stored_recipe(recipe, None)
    batch = batch_of(rows, schema) if isinstance(rows, list) else rows
    batch, rejects = Validator(schema).validate(batch)
    assert not rejects
    figures = {}
    for numbers in Program(stored.file, schema).fitting_rounds():
        program = Program(stored.file, schema, figures, earlier)
        observer = Observer(program)
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            for observed in program.observe(half, numbers):
                observer.add(observed)
        counted = observer.take_counts()
        for number in numbers:
            if isinstance(fit := fit_of(program, number), MomentsFit):
                figures[number] = fit.figures(observer.spreads[number])
            else:
                final = counted.get(number, no_counts(fit))
                total, distinct = int(final.counts.sum()), len(final.counts)
                figures[number] = fit.figures(fit.shortlist(final), total, distinct)
    return Recipe(replace(stored, schema=schema, figures=figures))
