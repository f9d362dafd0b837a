"""The parts of prose pages that are made from the ledger and the executed notebooks."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import groupby

from nbformat import NotebookNode

from gmlib.analysis import markup
from gmlib.publish.executed import facts
from gmlib.publish.ledger import Entry

Notebooks = Mapping[str, NotebookNode]
_VERDICTS = ("supported", "contradicted", "depends-on-reading", "inconclusive", "not-tested")
# An exhibit's title says which of the papers' it stands for.
_STANDS_FOR = re.compile(r"(GM|CENT)'s (Figure|Table) (\d+)")


def generated_parts(notebooks: Notebooks, ledger: list[Entry]) -> dict[str, str]:
    """Markdown by name. A page takes one in with ``{include} _generated/NAME.md``."""
    parts = {
        "notice": _exploratory_notice(notebooks),
        "cover": _cover(notebooks),
        "tally": _tally(ledger),
        "ledger": _filter(ledger) + _ledger(notebooks, ledger),
        "map": _map(notebooks),
        "authors": _for_authors(ledger),
    }
    for paper, entries in groupby(ledger, lambda entry: entry["paper"]):
        chapters = [entry["chapter"] for entry in entries]
        parts[f"findings-{paper.lower()}"] = _findings({c: notebooks[c] for c in chapters})
    judging = {entry["chapter"] for entry in ledger}
    parts["findings-other"] = _findings({c: n for c, n in notebooks.items() if c not in judging})
    return parts


def _title(notebook: NotebookNode) -> str:
    return notebook.cells[0].source.splitlines()[0].lstrip("# ")


def _link(address: str, words: str) -> str:
    return f'<a href="{address}">{markup.text(words)}</a>'


def _raw(html: str) -> str:
    """One line of HTML, out of Markdown's reach."""
    return f"```{{raw}} html\n{' '.join(html.split())}\n```\n\n"


def _exploratory_notice(notebooks: Notebooks) -> str:
    runs = [
        f"“{_title(notebook)}” with {markup.settings(changed)}"
        for notebook in notebooks.values()
        for changed in facts(notebook, "changed")
        if changed
    ]
    if not runs:
        return ""
    return _raw(markup.notice(f"This build is exploratory. It ran {', and '.join(runs)}."))


def _findings(notebooks: Notebooks) -> str:
    return "".join(
        f"- {' '.join(headline.split())} [{_title(notebook)} →]({chapter}.ipynb)\n"
        for chapter, notebook in notebooks.items()
        for headline in facts(notebook, "headline")
    )


def _cover(notebooks: Notebooks) -> str:
    for chapter, notebook in notebooks.items():
        for cover in facts(notebook, "cover"):
            source = f' <a href="{chapter}.html">See its chapter.</a></p>'
            return (
                f"![{cover['alt']}](cover.png)\n\n{_raw(cover['caption'].replace('</p>', source))}"
            )
    return ""


def _tally(ledger: list[Entry]) -> str:
    counts = Counter(entry["verdict"] for entry in ledger)
    parts = [f"<span>{counts[v]} {markup.verdict_badge(v)}</span>" for v in _VERDICTS if counts[v]]
    return _raw(f'<p class="gm-tally">{" ".join(parts)}</p>')


def _ledger(notebooks: Notebooks, ledger: list[Entry]) -> str:
    return "".join(
        f"## {_title(notebooks[chapter])}\n\n"
        + "".join(_raw(markup.claim_card(entry, entry["link"])) for entry in entries)
        for chapter, entries in groupby(ledger, lambda entry: entry["chapter"])
    )


def _filter(ledger: list[Entry]) -> str:
    def choice(field: str) -> str:
        values = dict.fromkeys(entry[field] for entry in ledger)
        options = "".join(f'<option value="{v}">{v.replace("-", " ")}</option>' for v in values)
        menu = f'<select name="{field}"><option value="">all</option>{options}</select>'
        return f"<label>{field.capitalize()} {menu}</label>"

    return _raw(
        f'<p class="gm-filter" hidden>{choice("paper")} {choice("verdict")} <output></output></p>'
    )


def _map(notebooks: Notebooks) -> str:
    places = defaultdict(list)
    for chapter, notebook in notebooks.items():
        for exhibit in facts(notebook, "exhibit"):
            if match := _STANDS_FOR.search(exhibit["title"]):
                link = _link(f"{chapter}.html#{exhibit['name']}", exhibit["title"])
                places[match[1], match[2], int(match[3])].append((link, _title(notebook)))
    order = sorted(places, key=lambda place: (place[0] != "GM", *place))
    rows = [
        f"| {' '.join(map(str, place))} | {'<br>'.join(link for link, _ in places[place])} "
        f"| {places[place][0][1]} |"
        for place in order
    ]
    return "\n".join(["| In the paper | In this book | Chapter |", "|---|---|---|", *rows, ""])


def _for_authors(ledger: list[Entry]) -> str:
    def item(entry: Entry, sentences: str) -> str:
        where = _link(entry["link"], entry["place"][0].upper() + entry["place"][1:])
        return f"<li>{where}. {markup.text(sentences)}</li>"

    def finding(entry: Entry) -> str:
        published, ours = str(entry["published"]).strip("[]"), entry["shown"]
        values = f"Published: {published}. We find {ours} ({entry['quantity']})."
        return item(entry, f"{entry['statement']} {values}")

    text = ""
    for paper, group in groupby(ledger, lambda entry: entry["paper"]):
        entries = list(group)
        mixed = [e for e in entries if e["verdict"] == "depends-on-reading"]
        missed = [e for e in entries if "contradicted" in (c["verdict"] for c in e["checks"])]
        failed = [e for e in missed if e not in mixed]
        sections = {
            "Questions": [item(e, e["question"]) for e in entries if e["question"]],
            "Possible errata": [finding(e) for e in failed if e["evidence"] != "substitute-data"],
            "Results that differ on our substitutes": [
                finding(e) for e in failed if e["evidence"] == "substitute-data"
            ],
            "True under one reading, and not under another": [
                item(e, e["statement"]) for e in mixed
            ],
        }
        text += f"## To the authors of {paper}\n\n{_tally(entries)}"
        for heading, items in sections.items():
            text += f"### {heading}\n\n{_raw('<ol>' + ''.join(items) + '</ol>')}" * bool(items)
    return text
