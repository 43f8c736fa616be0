const LARGEST_SIZE = 2n ** 31n - 1n;
const NEAREST_REACH = 1024n;

const byId = (id) => document.getElementById(id);
const dump = JSON.parse(byId("dump").textContent);

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(
    Object.assign(document.createElement(tag), { className, textContent: text }),
  );
}

const listText = (items) => `[${items.join(", ")}]`;
const formulaText = ({ dtype, shape, data }) =>
  dtype + listText(shape) + (data ? ` data${listText(data)}` : "");

// ---- The graph

function buildNodes() {
  const nodes = [];
  const byName = new Map();
  const addNode = (tensor, op, operandNames, isPort) => {
    const operands = [...new Set(operandNames)].flatMap((name) => byName.get(name) ?? []);
    const node = { ...tensor, op, operands, isPort, row: nodes.length, users: [], edges: [] };
    for (const operand of operands) operand.users.push(node);
    nodes.push(node);
    return node;
  };
  for (const input of dump.inputs) byName.set(input.name, addNode(input, "input", [], true));
  const inputNames = [...byName.keys()];
  for (const value of dump.values ?? []) {
    if (value.op === "parameter") continue;
    byName.set(value.name, addNode(value, value.op, value.operands, false));
  }
  for (const output of dump.outputs) {
    addNode(output, "output", dump.values ? [output.value] : inputNames, true);
  }
  return nodes;
}

const nodes = buildNodes();
// Pairs of a tensor and an element that shows its sizes as numbers.
const readouts = [];
let chosen = null;

function addRows() {
  const style = byId("graph").style;
  const longestName = nodes.reduce((most, { name }) => Math.max(most, name.length), 0);
  style.setProperty("--row", `${ROW_HEIGHT}px`);
  style.setProperty("--lanes", `${drawGraph(byId("edges"), nodes)}px`);
  style.setProperty("--names", `${Math.min(longestName, 26) + 1}ch`);
  for (const node of nodes) {
    node.element = add(byId("rows"), "div", "row code");
    add(node.element, "span", "op", node.op).title = node.op;
    add(node.element, "span", "name", node.name).title = node.name;
    readouts.push([node, add(node.element, "span", "value")]);
    add(node.element, "span", "formula", formulaText(node));
    node.element.addEventListener("click", () => choose(node));
  }
}

function choose(node) {
  for (const element of chosen ? [chosen.element, ...chosen.edges] : []) {
    element.classList.remove("chosen");
  }
  chosen = node;
  for (const element of [node.element, ...node.edges]) element.classList.add("chosen");

  const details = byId("details");
  details.className = "";
  details.replaceChildren();
  add(details, "div", "code", `${node.name} = ${node.op}`);
  add(details, "div", "code", formulaText(node));
  add(details, "div", "note", [node.place, node.label].filter(Boolean).join(" in "));
  for (const [title, neighbours] of [["Reads", node.operands], ["Read by", node.users]]) {
    if (neighbours.length) add(details, "h2", "", title);
    for (const other of neighbours) {
      const link = add(details, "button", "", `${other.name} = ${other.op}`);
      link.addEventListener("click", () => goTo(other));
    }
  }
}

function goTo(node) {
  choose(node);
  const graph = byId("graph");
  graph.scrollTop = node.row * ROW_HEIGHT - graph.clientHeight / 2;
}

// ---- Search

let matches = [];

function search() {
  const query = byId("search").value.trim().toLowerCase();
  matches = nodes.filter((node) => {
    const texts = [node.name, node.op, node.label ?? "", node.place ?? "", formulaText(node)];
    const isMatch = query !== "" && texts.some((text) => text.toLowerCase().includes(query));
    return node.element.classList.toggle("match", isMatch);
  });
  byId("matches").textContent = query ? "No match" : "";
  if (matches.length) showMatch(0);
}

function showMatch(index) {
  goTo(matches[index]);
  byId("matches").textContent = `${index + 1} of ${matches.length}`;
}

function stepThroughMatches({ key, shiftKey }) {
  if (key !== "Enter" || !matches.length) return;
  showMatch((matches.indexOf(chosen) + matches.length + (shiftKey ? -1 : 1)) % matches.length);
}

// ---- Sizes and rules

const fields = new Map();
const ruleViews = [];

function addPanel() {
  document.title = `${dump.model}: shapes`;
  byId("model").textContent = dump.model;
  for (const { name, origin } of dump.symbols.filter(({ origin }) => origin !== "derived")) {
    const label = add(byId("sizes"), "label", "code", name);
    const placeholder = origin === "input" ? "" : origin;
    fields.set(name, Object.assign(add(label, "input"), { name, placeholder }));
    fields.get(name).inputMode = "numeric";
  }
  for (const rule of dump.constraints) {
    const item = add(byId("rules"), "li");
    ruleViews.push([rule, add(item, "div", "code", rule.expr)]);
    add(item, "div", "note", `for ${rule.op}`);
  }
  if (!dump.constraints.length) add(byId("rules"), "li", "note", "None.");
  for (const role of ["inputs", "outputs"]) {
    for (const tensor of dump[role]) {
      const item = add(byId(role), "li", "code");
      add(item, "div", "", `${tensor.name}: ${formulaText(tensor)}`);
      readouts.push([tensor, add(item, "div", "value")]);
    }
  }
}

function typedSizes() {
  const given = new Map();
  for (const [name, field] of fields) {
    const text = field.value.normalize("NFKC").trim();
    const isSize = /^\d+$/.test(text) && BigInt(text) <= LARGEST_SIZE;
    field.setAttribute("aria-invalid", text !== "" && !isSize);
    if (isSize) given.set(name, BigInt(text));
  }
  return given;
}

function brokenRules(given) {
  const sizes = withDerived(dump.symbols, given);
  return dump.constraints.filter(({ expr }) => evaluate(expr, sizes) === false);
}

// For each size that can mend `rule` without breaking another: the closest values that do.
function nearestFixes(given, rule) {
  const others = brokenRules(given).filter((other) => other !== rule);
  return [...given].flatMap(([name, size]) => {
    const found = [-1n, 1n].flatMap((direction) => {
      for (let step = 1n; step <= NEAREST_REACH && size + direction * step >= 0n; step++) {
        const changed = new Map(given).set(name, size + direction * step);
        if (brokenRules(changed).every((other) => others.includes(other))) return changed.get(name);
      }
      return [];
    });
    return found.length ? `${name} = ${found.join(" or ")}` : [];
  });
}

function verdictOn(given, broken) {
  const invalid = [...fields.values()].find((field) => field.ariaInvalid === "true");
  if (invalid) return ["broken", `${invalid.name} must be a number from 0 to ${LARGEST_SIZE}.`];
  if (broken.length) {
    const fixes = [...new Set(broken.flatMap((rule) => nearestFixes(given, rule)))];
    const advice = fixes.length ? ` Nearest: ${fixes.join("; ")}.` : "";
    return ["broken", `These sizes break a rule.${advice}`];
  }
  const inputs = dump.symbols.filter(({ origin }) => origin === "input");
  if (!inputs.length) return ["note", "The sizes of the inputs are fixed."];
  if (inputs.every(({ name }) => given.has(name))) return ["holds", "These sizes are accepted."];
  return ["note", "Type sizes to see every shape."];
}

function showSizes() {
  const given = typedSizes();
  const sizes = withDerived(dump.symbols, given);
  const numbers = (formulas) => listText(formulas.map((text) => evaluate(text, sizes) ?? "?"));
  for (const [{ shape, data }, element] of readouts) {
    const text = numbers(shape) + (data ? ` = ${numbers(data)}` : "");
    element.textContent = element.title = given.size ? text : "";
  }
  for (const [rule, element] of ruleViews) {
    const holds = evaluate(rule.expr, sizes);
    element.className = `code ${holds === null ? "" : holds ? "holds" : "broken"}`;
    element.textContent = (holds === null ? "" : holds ? "\u2713 " : "\u2717 ") + rule.expr;
  }
  const broken = brokenRules(given);
  document.body.classList.toggle("rejected", broken.length > 0);
  [byId("verdict").className, byId("verdict").textContent] = verdictOn(given, broken);
}

addPanel();
addRows();
showSizes();
byId("sizes").addEventListener("input", showSizes);
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", stepThroughMatches);
