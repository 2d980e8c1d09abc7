// Counts and yield, by shift and by lot.

import { $, bars, count, el, fill, number, percent, tabs } from "./page.js";
import { get, outletTone } from "./station.js";

let kind = "shift";
let picked = "";

function pick(newKind, name) {
  [kind, picked] = [newKind, name];
  refresh();
}

export async function refresh() {
  const asked = [kind, picked];
  const [periods, counts] = await Promise.all([get("periods", { kind }), get("counts", { kind, name: picked })]);
  if (asked[0] !== kind || asked[1] !== picked) return;
  const { name, parts, good, empty_carriers } = counts;
  tabs($("period-kinds"), { shift: "Shifts", lot: "Lots" }, kind, (other) => pick(other, ""));
  fill($("periods"), [kind, name, periods.map((period) => period.name)], () =>
    periods.map((period) =>
      el("button", { pressed: period.name === name, onclick: () => pick(kind, period.name) }, el("span", period.name, el("small")), el("span")),
    ),
  );
  periods.forEach((period, place) => {
    const button = $("periods").children[place];
    button.querySelector("small").textContent = count(period.parts, "part");
    button.lastChild.textContent = percent(period.good, period.parts);
  });
  $("period").textContent = !name ? `No ${kind} yet` : kind === "lot" ? `Lot ${name}` : `Shift from ${name}`;
  Object.assign($("export"), { hidden: !name, href: `api/records.csv?${new URLSearchParams({ kind, name })}` });
  const totals = [["Yield", percent(good, parts)], ["Parts", number(parts)], ["Not good", number(parts - good)]];
  if (empty_carriers) totals.push(["Empty carriers", number(empty_carriers)]);
  fill($("totals"), totals, () => totals.map(([title, value]) => el("div.card", el("h2", title), el("p.figure", value))));
  const byClass = counts.classes.map((row) =>
    row.outcome === "sorted"
      ? { ...row, name: row.label || "no class", tone: 2 * row.good > row.parts ? "good" : "reject" }
      : { ...row, name: `(${row.outcome})`, tone: "unknown" },
  );
  bars($("by-class"), byClass, parts);
  bars($("by-outlet"), counts.outlets.map((row) => ({ ...row, name: `Outlet ${row.outlet}`, tone: outletTone(row) })), parts);
}
