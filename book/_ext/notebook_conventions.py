"""A Sphinx extension that lets one notebook read well both on the site and in JupyterLab.

Chapters use only what JupyterLab understands: plain links, plain paragraphs and tagged cells.
Here those become captions, folded solutions, checked cross-references and API entries.
"""

import json
import re

from docutils import nodes
from for_lab import for_site
from sphinx.transforms import SphinxTransform
from sphinx_exercise.nodes import solution_node

# The head of an entry on the API page: its name as a heading, then its kind and signature.
ENTRY = r"(?m)^{} \S+\n\n\*(\w+)\* `(.*)`\n"


def is_caption(node):
    return isinstance(node, nodes.paragraph) and node.astext().startswith("Figure. ")


def is_solution_cell(node):
    return isinstance(node, nodes.container) and "tag_solution" in node["classes"]


def following(node):
    return node.next_node(descend=False, siblings=True)


class Conventions(SphinxTransform):
    default_priority = 300

    def apply(self):
        for paragraph in self.document.findall(is_caption):
            paragraph["classes"].append("figure-caption")
        for solution in list(self.document.findall(solution_node)):
            while is_solution_cell(node := following(solution)) or is_caption(node):
                node.parent.remove(node)
                solution.children[-1].append(node)
        for raw in self.document.findall(nodes.raw):
            raw[:] = [nodes.Text(raw.astext().partition('<p class="ipbook-still">')[0])]
        self.offer_anchors()

    def offer_anchors(self):
        """Let a link to `#label`, or to `#cell-id=label`, reach any labelled block."""
        labels = [label for node in self.document.findall(nodes.Element) for label in node["ids"]]
        anchors = {label: (0, label, label) for label in labels}
        anchors |= getattr(self.document, "myst_slugs", {})
        anchors |= {f"cell-id={label}": place for label, place in anchors.items()}
        self.document.myst_slugs = self.env.metadata[self.env.docname]["myst_slugs"] = anchors


def rewrite_cells(app, name, source):
    """Drop JupyterLab's numbering, and turn the entries of `api` cells into Sphinx's directives."""
    if not app.env.doc2path(name).endswith(".ipynb"):
        return
    notebook = json.loads(source[0])
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown":
            cell["source"] = for_site("".join(cell["source"]))
        elif "api" in cell["metadata"].get("tags", []):
            text = "".join(part for out in cell["outputs"] for part in out["data"]["text/markdown"])
            del cell["outputs"], cell["execution_count"]
            cell.update(cell_type="markdown", metadata={}, source=as_directives(text, "###"))
    source[0] = json.dumps(notebook)


def as_directives(text, level):
    before, *parts = re.split(ENTRY.format(level), text)
    fence = ":" * (7 - len(level))
    return before + "".join(
        f"{fence}{{py:{kind}}} {signature}\n{as_directives(body, level + '#')}\n{fence}\n\n"
        for kind, signature, body in zip(parts[::3], parts[1::3], parts[2::3])
    )


def unlink_solution_titles(app, doctree, name):
    """A solution's title opens it, so it must not also lead back to the exercise."""
    for solution in doctree.findall(solution_node):
        for link in list(solution[0].findall(nodes.reference)):
            link.parent.replace(link, link.children)


def drop_thebe(app, name, template, context, doctree):
    """Jupyter Book always adds scripts for remote kernels, and twice, which raises an error."""
    scripts = context["script_files"]
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename}{s.attributes}".lower()]


def setup(app):
    app.connect("source-read", rewrite_cells)
    app.connect("doctree-resolved", unlink_solution_titles, priority=900)
    app.connect("html-page-context", drop_thebe, priority=900)
    app.add_transform(Conventions)
    return {"parallel_read_safe": True}
