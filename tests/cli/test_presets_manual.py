import re

from support import product

PAGE = (product.SOURCE_DIR / "docs/presets.md").read_text()


def test_the_manual_has_every_variable_of_the_presets_that_it_describes():
    names = re.findall(r"`(\w+)`", "".join(re.findall(r"^## .*", PAGE, re.MULTILINE)))
    assert len(names) == 19
    for name in names:
        outcome = product.run(name, "--help")
        variables = re.findall(r"^ ([A-Z_0-9]+) +- ", outcome.out, re.MULTILINE)
        assert variables and [one for one in variables if f"`{one}" not in PAGE] == [], name
