import re

LAYERS = (
    "main cli bench spectral zoo itmo training inference reports models metrics media ops errors"
)


def test_imports_go_one_way(request):
    package, order = request.config.rootpath / "gunet_jax", LAYERS.split()
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for imported in re.findall(r"from gunet_jax\.(\w+)", path.read_text()):
            assert order.index(imported) >= order.index(own), f"{path} imports {imported}"


def test_the_python_manual_runs(request, monkeypatch):
    monkeypatch.chdir(request.config.rootpath)
    manual = (request.config.rootpath / "docs/python.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["hdr"].max() > 1 and names["q"].shape == names["x"].shape
