// Sorting and filtering. Without this script, each table is whole and in its first order.
const FEW_ROWS = 12;
const FIRST_ROWS = 500;

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Numbers go by value, and come before text. What is undefined is always last.
function sorted(rows, column, sign) {
  const collator = new Intl.Collator(undefined, { numeric: true });
  const keyed = rows.map((row) => {
    const text = row.cells[column].textContent.trim();
    const number = Number(text.replaceAll(",", "").replace(/^(-?)inf$/, "$1Infinity"));
    const kind = text === "" || text === "undefined" ? 2 : Number.isNaN(number) ? 1 : 0;
    return { row, text, number, kind };
  });
  keyed.sort((a, b) => a.kind - b.kind || sign * (a.kind ? collator.compare(a.text, b.text) : a.number - b.number));
  return keyed.map(({ row }) => row);
}

for (const table of document.querySelectorAll("table")) {
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter rows" });
  const count = element("span");
  const more = element("button", { textContent: "Show all" });
  let rows = [...body.rows];
  let limit = FIRST_ROWS;

  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    const has = (cell) => cell.textContent.toLowerCase().includes(wanted);
    const matching = wanted ? rows.filter((row) => [...row.cells].some(has)) : rows;
    const shown = matching.slice(0, limit);
    body.replaceChildren();
    for (const row of shown) body.append(row);
    count.textContent = `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
    more.hidden = shown.length === matching.length;
  }

  for (const [column, header] of headers.entries()) {
    const button = element("button", { textContent: header.textContent.trim() });
    header.replaceChildren(button);
    button.onclick = () => {
      const rises = header.ariaSort !== "ascending";
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = rises ? "ascending" : "descending";
      rows = sorted(rows, column, rises ? 1 : -1);
      draw();
    };
  }
  filter.oninput = draw;
  more.onclick = () => {
    limit = Infinity;
    draw();
  };
  if (rows.length > FEW_ROWS) {
    const controls = element("div", { className: "controls" });
    controls.append(filter, count, more);
    table.parentElement.before(controls);
    draw();
  }
}
