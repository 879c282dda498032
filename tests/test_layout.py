import configparser
import re

LAYERS = (
    "main cli bench spectral zoo itmo refsr training inference reports models metrics media ops"
    " errors"
)


def test_imports_go_one_way(request):
    package, order = request.config.rootpath / "gunet_jax", LAYERS.split()
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for imported in re.findall(r"from gunet_jax\.(\w+)", path.read_text()):
            assert order.index(imported) >= order.index(own), f"{path} imports {imported}"
            assert {own, imported} != {"itmo", "refsr"}, f"{path} imports the other task"


def test_every_package_is_in_the_wheel(request):
    root, setup = request.config.rootpath, configparser.ConfigParser()
    setup.read(root / "setup.cfg")
    found = {".".join(p.parent.relative_to(root).parts) for p in root.glob("gunet_jax/**/*.py")}
    assert set(setup["options"]["packages"].split()) == found | {"gunet_jax.configs"}


def test_links_in_the_manual_lead_somewhere(request):
    root = request.config.rootpath
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
