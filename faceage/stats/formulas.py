"""Read a model's formula, and refuse all but columns, numbers, arithmetic and a few functions.

formulaic evaluates the inside of a term as Python, and a formula may come from someone else's run
folder. So every term is checked here first, and nothing reaches formulaic any other way.
"""

import ast
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from formulaic import Formula
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Token

from faceage.errors import FaceageError, require

MOST_TERMS = 60  # columns of a model's matrix
MOST_CHARACTERS = 1000
MOST_EXPANDED = 10_000  # terms before repeats are merged, which the parser holds all at once

# Each function with the number of its arguments.
ELEMENTWISE = dict.fromkeys(["I", "C", "log", "log2", "log10", "exp"], 1)
ELEMENTWISE |= {f"np.{name}": 1 for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")}
ELEMENTWISE |= {"np.minimum": 2, "np.maximum": 2, "np.power": 2}
# These take one column, and then options.
SCALINGS = ["center", "scale", "standardize"]
CURVES = ["poly", "bs", "cr", "cs", "cc"]  # the first option is the number of terms
OPTION_WORDS = {"center", "clip", "extend"}  # as in constraints='center'
ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.FloorDiv, ast.Mod)
ALLOWED = (
    "A formula may hold column names, numbers, arithmetic, and the functions "
    f"{', '.join([*ELEMENTWISE, *SCALINGS, *CURVES])}"
)


@dataclass(frozen=True)
class Factor:
    """One of the things that are multiplied in a term, such as `lapse` or `poly(lapse, 2)`."""

    columns: frozenset[str] = frozenset()
    as_labels: frozenset[str] = frozenset()  # the columns in C(), whose numbers are taken as labels
    width: int = 1  # the columns that a curve adds to the matrix

    def __or__(self, other: "Factor") -> "Factor":
        return Factor(
            self.columns | other.columns,
            self.as_labels | other.as_labels,
            max(self.width, other.width),
        )


@dataclass(frozen=True)
class CheckedFormula:
    """A formula that is safe to evaluate, and the factors of each of its terms."""

    formula: Formula
    terms: list[list[Factor]]

    @property
    def columns(self) -> set[str]:
        """Every column that the formula names."""
        return {name for term in self.terms for factor in term for name in factor.columns}

    @property
    def as_labels(self) -> set[str]:
        """The columns in C()."""
        return {name for term in self.terms for factor in term for name in factor.as_labels}

    def least_width(self, levels: Mapping[str, int]) -> int:
        """A lower bound on the columns of the matrix, given each label's number of levels."""

        def width(factor: Factor) -> int:
            return factor.width * math.prod(levels.get(name, 2) - 1 for name in factor.columns)

        return sum(math.prod(map(width, term)) for term in self.terms)


def parse(text: str) -> CheckedFormula:
    """The right-hand side of a model, such as `lapse + I(lapse**2) + enroll_age`."""
    try:
        require(len(text) <= MOST_CHARACTERS, f"it has over {MOST_CHARACTERS:,} characters")
        require("~" not in text and "|" not in text, "give the fixed effects only")
        tree = DefaultFormulaParser().get_ast(text)
        factors = {token.token: _checked(token) for token in _leaves(tree)}
        _count_terms(tree)
        formula = Formula(text)
        terms = [[factors[factor.expr] for factor in term.factors] for term in formula]
    except Exception as error:  # odd text makes formulaic's parser raise errors of many types
        cause = str(error).partition("\n")[0].rstrip(".")
        raise FaceageError(f"The formula {text[:200]!r} cannot be read: {cause}.") from error
    return CheckedFormula(formula, terms)


def is_allowed(text: str) -> bool:
    """Whether `parse` accepts a formula."""
    try:
        parse(text)
    except FaceageError:
        return False
    return True


def _leaves(node: ASTNode | Token | None) -> Iterator[Token]:
    if isinstance(node, Token):
        yield node
    elif node is not None:
        require(node.operator.symbol != ".", "name each column")
        for argument in node.args:
            yield from _leaves(argument)


def _count_terms(node: ASTNode | Token | None) -> int:
    """How many terms the parser will make of this part, at most. Too many are refused."""
    if not isinstance(node, ASTNode):
        return 1
    counts, symbol = [_count_terms(argument) for argument in node.args], node.operator.symbol
    if symbol in ("+", "-"):
        count = sum(counts)
    elif symbol in ("**", "^"):
        power = getattr(node.args[1], "token", "")
        require(power.isdecimal() and 1 <= int(power) <= 9, "write a power as I(lapse**2)")
        count = counts[0] ** int(power)
    else:
        count = sum(counts) + math.prod(counts)
    require(count <= MOST_EXPANDED, f"it has more than {MOST_TERMS} terms")
    return count


def _checked(token: Token) -> Factor:
    if token.kind is Token.Kind.NAME:
        return Factor(frozenset([token.token]))
    # Backticks let a column's name start with a digit.
    code = re.sub(r"`(\w+)`", r"quoted__\1", token.token)
    return _expression(ast.parse(code.strip(), mode="eval").body)


def _expression(node: ast.expr) -> Factor:
    match node:
        case ast.Name(id=name):
            return Factor(frozenset([name.removeprefix("quoted__")]))
        case ast.Constant(value=int() | float()):
            return Factor()
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
            return _expression(operand)
        case ast.BinOp(left=left, op=operator, right=right) if isinstance(operator, ARITHMETIC):
            factor = _expression(left) | _expression(right)
            # Python would work on 9**9**9 for hours.
            require(factor.columns or not isinstance(operator, ast.Pow), _refusal(node))
            return factor
        case ast.Call():
            return _call(node)
    raise FaceageError(_refusal(node))


def _call(call: ast.Call) -> Factor:
    name = ast.unparse(call.func)
    if name in ELEMENTWISE:
        require(len(call.args) == ELEMENTWISE[name] and not call.keywords, _refusal(call))
        factor = _expression(call.args[0]) | _expression(call.args[-1])
        if name == "C":
            require(isinstance(call.args[0], ast.Name), _refusal(call))
            return Factor(factor.columns, as_labels=factor.columns)
        return factor

    require(name in SCALINGS + CURVES and len(call.args) in (1, 2), _refusal(call))
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    require(all(map(_is_option, [*call.args[1:], *options.values()])), _refusal(call))
    factor = _expression(call.args[0])
    if name in SCALINGS:
        return factor
    sizes = [*call.args[1:], *(options[key] for key in ("df", "degree") if key in options)]
    for size in map(ast.literal_eval, sizes):
        require(isinstance(size, int) and size >= 0, _refusal(call))
        factor |= Factor(width=size)
    return factor


def _is_option(node: ast.expr) -> bool:
    """A number, True or False, a list of those, or one of a few words."""
    match node:
        case ast.Constant(value=str(word)):
            return word in OPTION_WORDS
        case (
            ast.Constant(value=int() | float())
            | ast.UnaryOp(operand=ast.Constant(value=int() | float()))
        ):
            return True
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return all(map(_is_option, items))
    return False


def _refusal(node: ast.expr) -> str:
    return f"{ast.unparse(node)[:80]} is not allowed. {ALLOWED}"
