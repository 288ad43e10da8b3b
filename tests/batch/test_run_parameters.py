from typing import Literal

import pytest
from pydantic import PositiveInt

from ipbook.batch import Parameters, Run


class Settings(Parameters):
    flag: bool = True
    rate: float = 1.0
    count: PositiveInt = 1
    sizes: list[PositiveInt] = [1]  # noqa: RUF012
    names: list[str] | None = None
    text: str = ""
    limit: int | None = 1
    kind: Literal["none", "noise"] | None = "noise"
    side: Literal[1, 3] = 1
    target: str | int | float = "class"


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("flag", "false", False),
        ("flag", "no", False),
        ("rate", "1e-3", 0.001),
        ("rate", ".5", 0.5),
        ("count", 1e3, 1000),
        ("count", "1e3", 1000),
        ("sizes", "[1,2]", [1, 2]),
        ("sizes", 3, [3]),
        ("names", "[age, 007, no]", ["age", "007", "no"]),
        ("names", "[age, 1]", ["age", "1"]),
        ("names", "age", ["age"]),
        ("names", "null", None),
        ("text", 1, "1"),
        ("text", "007", "007"),
        ("text", "[1,2]", "[1,2]"),
        ("text", "false", "false"),
        ("text", True, "True"),
        ("limit", "null", None),
        ("kind", "none", "none"),
        ("side", "3", 3),
        ("target", "007", "007"),
        ("target", 7, 7),
        ("target", True, "True"),
    ],
)
def test_values_mean_what_they_say(name, given, meant):
    value = getattr(Settings.check({name: given}), name)
    assert (value, type(value)) == (meant, type(meant))


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("flag", "flase", "valid boolean"),
        ("rate", float("nan"), "finite"),
        ("count", 0, "greater than 0"),
        ("count", 1.5, "fractional"),
        ("count", True, "valid integer"),
        ("count", "true", "valid integer"),
        ("sizes", "[1,-2]", "-2. Input should be greater than 0"),
        ("sizes", "[1,2", "valid list"),
        ("names", "[a,b", "valid list"),
        ("kind", "nosie", "'none' or 'noise'"),
        ("seed", -1, "from 0"),
        ("Rate", 1, "Did you mean 'rate'"),
    ],
)
def test_impossible_values_are_refused_by_name(name, given, message):
    with pytest.raises(ValueError, match=f"'{name}'.*{message}"):
        Settings.check({name: given})


def test_only_names_made_with_the_parameters_are_suspected(project):
    before = {"In": [], "count": 2, "record": None, "_i2": ""}
    after = {"Run": Run, "result_of_a_later_cell": 1}
    assert Run("toy", Settings, before | after).parameters.count == 2
    with pytest.raises(ValueError, match="Unknown parameter 'cuont'. Did you mean 'count'"):
        Run("toy", Settings, before | {"cuont": 2} | after)
