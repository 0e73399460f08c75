"""The import rules of `docs/architecture.md`."""

import ast
import importlib.util
import re
import sys

import pytest
from helpers import ROOT

import lmedr

# A package may import from its own layer and from the layers listed before it.
LAYERS = [
    ["errors"],
    ["utils"],
    ["models"],
    ["corpora"],
    ["runtime"],
    ["evaluate_scripts", "model_cards"],
    ["families"],
    ["train"],
    ["experiments"],
    ["app"],
]
LAYER_INDEX = {package: index for index, packages in enumerate(LAYERS) for package in packages}
# The modules that implement one model family, and the public modules in the root that re-export them.
FAMILY_MODULE = re.compile(
    r"lmedr\.(models\.)?"
    r"((modeling|configuration)_lmedr|\w+_rorepo|tokenization|packed_\w+|candidate_sampling|fused_cross_entropy)(\.|$)"
)
# `corpora/encoded.py` names this class in a type annotation, since only LMEDR trains on entailment pairs.
ALLOWED_FAMILY_IMPORTS = {("corpora", "lmedr.models.tokenization.LmedrTokenizer")}


def parse_imports(source, parent_package):
    """Return the absolute name of everything that `source` imports. A public name resolves to its defining module."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), parent_package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
    public_names = {f"lmedr.{name}": f"lmedr.{module}.{name}" for name, module in lmedr._MODULE_BY_NAME.items()}
    return {public_names.get(name, name) for name in names}


def collect_imports(package):
    """Return the imports of every file in `package`, which may be a single module."""
    paths = list((ROOT / package).rglob("*.py")) or [ROOT / f"{package}.py"]
    return {
        name
        for path in paths
        for name in parse_imports(path.read_text(), ".".join(["lmedr", *path.parent.relative_to(ROOT).parts]))
    }


def test_every_package_has_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} | {"errors"} == LAYER_INDEX.keys()


def test_imports_follow_layer_order():
    edges = {
        (package, name.split(".")[1])
        for package in LAYER_INDEX
        for name in collect_imports(package)
        if name.startswith("lmedr.")
    }
    assert {("train", "families"), ("runtime", "models"), ("corpora", "errors")} <= edges
    assert not [(source, target) for source, target in edges if LAYER_INDEX.get(target, -1) > LAYER_INDEX[source]]


@pytest.mark.parametrize("package", ["errors", "utils", "corpora"])
def test_base_layers_import_no_torch(package):
    assert not [name for name in collect_imports(package) if re.match(r"(torch|transformers)\b", name)]


def test_models_import_only_siblings():
    """Allow only `from .sibling import name`, the one relative import that transformers copies with a saved model."""
    siblings = {path.stem for path in ROOT.glob("models/*.py")}
    assert not list(ROOT.glob("models/*/*.py"))
    for path in ROOT.glob("models/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.level == 1 and node.module in siblings, f"{path.name}:{node.lineno}"
        libraries = {name.partition(".")[0] for name in parse_imports(path.read_text(), "sibling")}
        assert libraries - sys.stdlib_module_names <= {"sibling", "torch", "transformers"}, path.name


def test_only_families_import_model_modules():
    imports = {
        (package, name) for package in LAYER_INDEX for name in collect_imports(package) if FAMILY_MODULE.match(name)
    }
    assert any(package == "families" for package, _ in imports)
    violations = {(package, name) for package, name in imports if package not in ("families", "models")}
    assert violations == ALLOWED_FAMILY_IMPORTS


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from ..models.modeling_lmedr import LmedrEncoder", True),
        ("from ..models import packed_bart", True),
        ("import lmedr.models.layers_rorepo", True),
        ("from ..tokenization import LmedrTokenizer", True),
        ("def load_config():\n    from .. import RorepoConfig", True),
        ("from ..models.modeling_utils import HubModel", False),
        ("from ..models.tokenization_utils import DialogueTokenizer", False),
    ],
)
def test_model_module_import_is_detected(source, expected):
    assert any(map(FAMILY_MODULE.match, parse_imports(source, "lmedr.train"))) == expected
