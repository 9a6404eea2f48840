"""Which column of a table holds what."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mdpkit.errors import ModelError, setting
from mdpkit.model.names import unknown_name

_USUAL_NAMES = {
    "state": "state from idstatefrom fromstate statefrom currentstate source src s",
    "action": "action idaction decision choice control act a",
    "next_state": "nextstate to idstateto tostate stateto next newstate successor target "
    "destination dest dst s' state' sprime snext nexts s2 sp",
    "probability": "probability prob p pr transitionprobability transitionprob chance",
    "reward": "reward rewards rew r payoff profit",
    "cost": "cost costs",
    "done": "done terminated terminal isterminal isdone",
    "period": "period step",
    "low": "low lower lo lb lcl min minimum",
    "high": "high upper hi ub ucl max maximum",
}
_ROLE_OF = {name: role for role, names in _USUAL_NAMES.items() for name in names.split()}
_NAMED_REWARD = re.compile(r"\s*reward\s*:\s*(\S.*?)\s*", re.IGNORECASE | re.DOTALL)
_ABOUT_AN_END = re.compile(r"[\W\d_]|prob(ability)?|chance|bound|ci|^p|(?<![a-z])p$")
_UNIT = re.compile(r"\([^()]*\)\s*$|\[[^\[\]]*\]\s*$")
MODEL_ROLES = "state", "action", "next_state", "probability"
STANDARD_ORDER = *MODEL_ROLES, "reward", "done"
MOST_TITLE_ROWS = 100
ENDS = "low", "high"
PAYING = "reward", "cost"
NAMED = "reward:"  # the role of a named reward structure is this, and its name
_AMOUNT = re.compile(
    r"\b(reward|cost|pay(|off|out|ment)|profit|revenue|income|earning|gain|benefit|bonus|sale|"
    r"turnover|proceed|receipt|taking|return|yield|margin|saving|subsidy|salvage|prize|winning|"
    r"utility|qaly|price|penalty|penaltie|fee|fine|charge|tax|loss|losse|expense|expenditure|"
    r"outlay|spend(|ing)|capex|opex|erlöse?|umsatz|gewinn|kosten|recette|revenu|coût|ingreso|coste)s?\b|"
    r"[$€£¥]|\b(usd|eur|gbp)\b"
)
# What is worked out from the model's own amounts, or only describes them, as "cost centre" does.
_DERIVED = re.compile(
    r"^\W*(expected|weighted|cumulative) |\b(cent(re|er)|region|id|code|type|category|source|"
    r"date|notes?|sd|std|variance|error)\W*$"
)
_REMARK = re.compile(
    r"(.* )?(note|remark|comment|explanation)s?( .*)?|(.* )?(source|reference)s?|description|"
    r"units?|currency|date|id|index|unnamed 0"
)
_HINTS = {
    "probability": " Fit a log of steps with from_samples, or --samples.",
    "next_state": " A log of visits needs each row's following state beside it.",
}
_RULES = re.compile(
    r"discount(factor|rate)?|gamma|period|step|epoch|duration|(sojourn|holding)time|low(er)?|high|"
    r"upper|(is)?(allowed|feasible|available|forbidden|absorbing|final|end|done|terminal)|"
    r"terminated|terminalvalue"
)


def simplified(header: Any) -> str:
    """A header without its case, spacing or unit: "Next state" and "next_state" are the same."""
    return re.sub(
        r"[^\w']|_", "", _UNIT.sub("", str(header)[:200]).casefold().replace("\u2019", "'")
    )


def role_of(header: Any, given: Mapping[str, str]) -> str | None:
    """The role that the user gave this header, or else its usual one."""
    for role, name in given.items():
        if str(name).strip().casefold() == str(header).strip().casefold():
            return role
    if named := _NAMED_REWARD.fullmatch(str(header)[:200]):
        return NAMED + named[1]
    end = _ROLE_OF.get(_ABOUT_AN_END.sub("", str(header)[:200].casefold()))  # as in "P (low)"
    usual = end if end in ENDS else _ROLE_OF.get(simplified(header))
    paid = usual in PAYING and not given.keys().isdisjoint(PAYING)
    return None if usual in given or paid else usual


def checked_roles(given: Mapping[str, str] | None) -> Mapping[str, str]:
    """The user's `columns=`, whose keys may be any usual name of a role."""
    roles = {}
    for role, name in (given or {}).items():
        named = _NAMED_REWARD.fullmatch(str(role))
        if not named and simplified(role) not in _ROLE_OF:
            raise ModelError(
                f"There is no role {role!r}. Give one of {', '.join(_USUAL_NAMES)} or {NAMED}NAME, "
                f"with the table's own header: {setting('columns', {'state': name})}."
            )
        roles[NAMED + named[1] if named else _ROLE_OF[simplified(role)]] = name
    return roles


def is_paid(role: str | None) -> bool:
    """Whether a column with this role holds rewards or costs."""
    return role is not None and (role in PAYING or role.startswith(NAMED))


def is_numeric(role: str | None) -> bool:
    return role in ("probability", *ENDS) or is_paid(role)


def names_amount(header: Any) -> bool:
    """Whether a header, such as "Revenue" or "repairCost", is plainly of a gain or a loss."""
    return bool(_AMOUNT.search(words := _spaced(header))) and not _DERIVED.search(words)


def names_remark(header: Any, position: int) -> bool:
    """Whether a column only describes or numbers the rows, as a frame's index does."""
    return bool(_REMARK.fullmatch(words_of(header))) or (header, position) == ("", 0)


def words_of(header: Any) -> str:
    """Without punctuation: "Cost (repair)" and "costRepair" are both "cost repair"."""
    return " ".join(re.findall(r"\w+", _spaced(header)))


def _spaced(header: Any) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z\d])|_", " ", str(header)[:200]).casefold()


def names_rule(header: Any) -> bool:
    """Whether a header is of something else that changes a model, such as its discount."""
    return bool(_RULES.fullmatch(simplified(header)))


def is_total(name: Any) -> bool:
    """Whether a header or a row's label is of a sum that checks the others."""
    return bool(re.fullmatch(r"(row|grand|sub)?(total|sum|check|checksum)s?", simplified(name)))


def find_roles(
    headers: Sequence[Any], given: Mapping[str, str], required: Sequence[str], place: str
) -> dict[str, int]:
    """The position of the column with each role. `place` says where the headers stand."""
    roles: dict[str, int] = {}
    simple = {*map(simplified, headers)}
    for position, header in enumerate(headers):
        if (role := role_of(header, given)) is None:
            continue
        if role not in given and simplified(header) != simplified(role) in simple:
            continue  # "source" beside "state" is a remark
        if role in roles:
            raise ModelError(
                f"{place}: both {headers[roles[role]]!r} and {header!r} could be the "
                f"{role} column. Rename one, or {naming(role, header)}."
            )
        roles[role] = position
    for role in required:
        if role in given and role not in roles:
            raise ModelError(f"{place}: {unknown_name('column', given[role], headers)}")
        if role not in roles:
            raise ModelError(
                f"{place}: there is no {role} column among {', '.join(map(str, headers[:20]))}. "
                f"Give one the header {role!r}, or {naming(role, 'HEADER')}.{_HINTS.get(role, '')}"
            )
    return roles


def header_score(cells: Sequence[Any], given: Mapping[str, str]) -> tuple[int, int]:
    """How much a row looks like the header: by its known column names, then by its width."""
    filled = [cell for cell in cells[:1000] if str(cell).strip()]
    silent = {None, *ENDS}  # states are often called low and high
    roles = {role_of(cell, given) for cell in filled if len(str(cell).strip()) > 1} - silent
    lettered = {role_of(cell, given) for cell in filled} - silent  # `s` and `a` may be data too
    known = len(lettered) if len(lettered) > 3 or len(roles) > 1 else len(roles)
    return known if known > 1 else 0, min(len(filled), 2)


def as_named(header: Any) -> str:
    """Advice for a second amount, which is to be limited or totalled by itself."""
    name = _UNIT.sub("", str(header)).rpartition(":")[2].strip()
    return f"To limit it or total it by itself, head it {NAMED + name!r}"


def naming(role: str, header: Any) -> str:
    return f"choose with {setting('columns', {role: header})}"
