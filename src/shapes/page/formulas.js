// Evaluates the Python expressions of a dump, on BigInts. A formula becomes a function of the
// sizes, which throws NoValue where it needs a size that is not given or has no value.
class NoValue extends Error {}

function floorDivide(a, b) {
  if (b === 0n) throw new NoValue();
  return a / b - (a % b !== 0n && a < 0n !== b < 0n ? 1n : 0n);
}

function broadcast(a, b) {
  if (a !== b && a !== 1n && b !== 1n) throw new NoValue();
  return a === 1n ? b : a;
}

const FUNCTIONS = new Map([
  ["min", (a, b) => (b < a ? b : a)],
  ["max", (a, b) => (b > a ? b : a)],
  ["broadcast", broadcast],
]);

// From the loosest to the tightest. `b` is a function, so that `and` and `or` can skip it.
const OPERATORS = [
  { or: (a, b) => a || b() },
  { and: (a, b) => a && b() },
  {
    "==": (a, b) => a === b(),
    "!=": (a, b) => a !== b(),
    "<=": (a, b) => a <= b(),
    ">=": (a, b) => a >= b(),
  },
  { "+": (a, b) => a + b(), "-": (a, b) => a - b() },
  {
    "*": (a, b) => a * b(),
    "//": (a, b) => floorDivide(a, b()),
    "%": (a, b) => a - b() * floorDivide(a, b()),
  },
];

function parseFormula(text) {
  const tokens = text.match(/\w+|\/\/|[=!<>]=|\S/g).reverse();

  function operand() {
    const token = tokens.pop();
    if (token === "-") {
      const inner = operand();
      return (sizes) => -inner(sizes);
    }
    if (token === "(") {
      const inner = chain(0);
      tokens.pop();
      return inner;
    }
    if (/^\d/.test(token)) return () => BigInt(token);
    if (token === "True" || token === "False") return () => token === "True";
    if (FUNCTIONS.has(token)) {
      const parts = [];
      while (tokens.pop() !== ")") parts.push(chain(0));
      return (sizes) => parts.map((part) => part(sizes)).reduce(FUNCTIONS.get(token));
    }
    return (sizes) => {
      if (!sizes.has(token)) throw new NoValue();
      return sizes.get(token);
    };
  }

  function chain(level) {
    if (level === OPERATORS.length) return operand();
    let formula = chain(level + 1);
    while (Object.hasOwn(OPERATORS[level], tokens.at(-1))) {
      const [left, apply, right] = [formula, OPERATORS[level][tokens.pop()], chain(level + 1)];
      formula = (sizes) => apply(left(sizes), () => right(sizes));
    }
    return formula;
  }

  return chain(0);
}

const parsedFormulas = new Map();

// Null if the formula has no value at these sizes.
function evaluate(text, sizes) {
  if (!parsedFormulas.has(text)) parsedFormulas.set(text, parseFormula(text));
  try {
    return parsedFormulas.get(text)(sizes);
  } catch (error) {
    if (error instanceof NoValue) return null;
    throw error;
  }
}

// The given sizes, and those that follow from them by a scale.
function withDerived(symbols, given) {
  const sizes = new Map(given);
  for (const symbol of symbols.filter(({ origin }) => origin === "derived")) {
    const size = evaluate(symbol.size, sizes);
    if (size === null) continue;
    const round = symbol.dtype === "float64" ? Number : Math.fround;
    const scaled = round(round(Number(size)) * round(symbol.scale));
    sizes.set(symbol.name, BigInt(Math.trunc(scaled)));
  }
  return sizes;
}
