// "Between which parts?": senders against receivers, for faults that lie in a path and not in a
// NIC. Each axis is cut into a screenful of parts, and a click on a cell opens that cell.

const MAX_PARTS = 32;
const MAX_PARTS_WITH_FIGURES = 16;
let trail;

function startPaths() {
  const reset = () => {
    trail = [{ label: "All", senders: nics, receivers: nics }];
  };
  reset();
  if (hasSwitches) byId("grouping").options[0].text = "switch";
  byId("grouping").onchange = () => {
    reset();
    drawPaths();
  };
  byId("healthy").onchange = drawPaths;
}

function inRanges(parts) {
  const size = Math.ceil(parts.length / MAX_PARTS);
  return groupBy(parts.keys(), (index) => Math.floor(index / size)).map((indices) => {
    const range = indices.map((index) => parts[index]);
    return range.length === 1 ? range[0]
      : { label: `${range[0].label} … ${range.at(-1).label}`, nics: range.flatMap((part) => part.nics) };
  });
}

// The coarsest level that tells these NICs apart.
function split(members) {
  const levels = [byId("grouping").value === "rail" ? railsOf : switchesOf];
  if (members.length > MAX_PARTS_WITH_FIGURES) levels.push(hostsOf);
  for (const level of levels) {
    const parts = level(members);
    if (parts.length > 1) return inRanges(parts);
  }
  return inRanges(partsOf(members, (nic) => nic, nicLabel));
}

// For each row and column, the pairs between them.
function sortIntoCells(rows, columns) {
  const positions = (parts) => new Map(parts.flatMap((part, index) => part.nics.map((nic) => [nic, index])));
  const [rowOf, columnOf] = [positions(rows), positions(columns)];
  const cells = rows.map(() => columns.map(() => []));
  const onlyHealthy = byId("healthy").checked;
  for (const pair of mapped) {
    if (onlyHealthy && (pair.src.best.tx < limit || pair.dst.best.rx < limit)) continue;
    cells[rowOf.get(pair.src)]?.[columnOf.get(pair.dst)]?.push(pair);
  }
  return cells;
}

function pathCell(row, column, list, withFigure) {
  const label = `${row.label} → ${column.label}`;
  const open = () => {
    if (row.nics.length === 1 && column.nics.length === 1) return listPaths(label, list);
    trail.push({ label, senders: row.nics, receivers: column.nics });
    return drawPaths();
  };
  return element("td", {}, cell(lowest(list.map((pair) => pair.score)), label,
    { withFigure, onclick: list.length > 0 ? open : null }));
}

function listPaths(label, list) {
  byId("path-detail").replaceChildren(element("h3", {}, label), pairList(list));
}

function drawTrail() {
  const goBack = (index) => {
    trail.length = index + 1;
    drawPaths();
  };
  byId("trail").replaceChildren(...trail.flatMap((step, index) => (
    index < trail.length - 1 ? [link(step.label, () => goBack(index)), "›"] : [element("b", {}, step.label)])),
  note("Rows send and columns receive. Click a cell to open it."));
}

function drawPaths() {
  const { label, senders, receivers } = trail.at(-1);
  const [rows, columns] = [split(senders), split(receivers)];
  const cells = sortIntoCells(rows, columns);
  const withFigure = columns.length <= MAX_PARTS_WITH_FIGURES;
  const header = (part, properties) => element("th", properties, element("span", { title: part.label }, part.label));
  drawTrail();
  byId("paths").replaceChildren(element("table", { className: "grid" },
    element("tr", {}, element("td"), ...columns.map((column) => header(column, { className: "upright" }))),
    ...rows.map((row, r) => element("tr", {}, header(row, { scope: "row" }),
      ...columns.map((column, c) => pathCell(row, column, cells[r][c], withFigure))))));
  if (trail.length > 1) listPaths(label, cells.flat(2));
  else byId("path-detail").replaceChildren();
}
