"""What a recipe means for each step of a run on its data: the rate, the validations and the end."""

from attrs import frozen

from zoo.optimization.schedules import Curve
from zoo.training.recipe import Recipe


@frozen
class Timetable:
    steps_an_epoch: int
    steps_a_validation: int
    end: int  # the last step, which max_steps may bring forward
    curve: Curve

    def closes_epoch(self, steps_taken: int) -> bool:
        return steps_taken % self.steps_a_validation == 0 or steps_taken == self.end


def make_timetable(recipe: Recipe, steps_an_epoch: int) -> Timetable:
    steps = steps_an_epoch * recipe.epochs
    end = min(steps, recipe.max_steps or steps)
    return Timetable(steps_an_epoch, steps_an_epoch * recipe.validate_every, end, recipe.schedule.curve(steps))
