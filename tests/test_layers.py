import ast

from conftest import ROOT

# A layer imports only itself and later layers.
LAYERS = [
    *("cli", "tasks", "reporting", "augmenters", "detectors", "evaluation", "training", "models"),
    *("datamodules", "encoding", "datasets", "io", "storage"),
    *("user_code", "defaults", "files", "errors"),
]


def test_imports_follow_layer_order_and_only_cli_and_tasks_import_hydra():
    package = ROOT / "src/nidaug"
    for file in set(package.rglob("*.py")) - {package / "__init__.py"}:
        layer_index = LAYERS.index(file.relative_to(package).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for root_package, *submodules in (name.split(".") for name in names):
                assert root_package != "nidaug" or LAYERS.index(submodules[0]) >= layer_index, file
                assert root_package != "hydra" or layer_index <= 1, file
