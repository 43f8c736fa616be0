// Draws the graph beside the rows, one node a row. A value keeps its lane until its last user.
const ROW_HEIGHT = 24;
const LANE_WIDTH = 14;

// Gives each node a `lane`, and returns how many there are.
function assignLanes(nodes) {
  const busyUntil = [];
  for (const node of nodes) {
    const inherited = node.operands.map(({ lane }) => lane).filter((i) => busyUntil[i] <= node.row);
    const free = busyUntil.findIndex((row) => row <= node.row);
    node.lane = inherited.length ? Math.min(...inherited) : free >= 0 ? free : busyUntil.length;
    busyUntil[node.lane] = node.users.at(-1)?.row ?? node.row;
  }
  return busyUntil.length;
}

function addShape(svg, tag, attributes) {
  const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

// Fills each node's `edges`, and returns the width of the drawing.
function drawGraph(svg, nodes) {
  const width = (assignLanes(nodes) + 1) * LANE_WIDTH + 4;
  svg.setAttribute("width", width);
  svg.setAttribute("height", nodes.length * ROW_HEIGHT);
  const centre = ({ lane, row }) => [(lane + 1) * LANE_WIDTH, (row + 0.5) * ROW_HEIGHT];
  for (const node of nodes) {
    for (const operand of node.operands) {
      const [[x0, y0], [x1, y1]] = [centre(operand), centre(node)];
      const d = `M${x0} ${y0}V${y1 - ROW_HEIGHT / 2}Q${x0} ${y1} ${x1} ${y1}`;
      const edge = addShape(svg, "path", { d });
      node.edges.push(edge);
      operand.edges.push(edge);
    }
  }
  for (const node of nodes) {
    const [cx, cy] = centre(node);
    addShape(svg, "circle", { cx, cy, r: 4, class: node.isPort ? "port" : "" });
  }
  return width;
}
