// The audit log.

import { $, capital, clock, day, el, fill } from "./page.js";
import { get } from "./station.js";

const PAGE = 100;
const TONES = { alarm: "reject", crash: "reject", unrecorded: "reject", refused: "unknown", cleared: "good" };
let before = null;

export function open() {
  before = null;
}

export async function refresh() {
  const rows = await get("audit", { limit: PAGE, ...(before && { before }) });
  fill($("audit"), rows, () =>
    rows.map(({ time, action, text, who }) =>
      el("tr", el("td.short.quiet", `${day(time)} ${clock(time)}`), el("td.short", el(`span.tag.${TONES[action] ?? "plain"}`, action)), el("td.text", capital(text)), el("td.short.quiet", who)),
    ),
  );
  $("earlier").hidden = rows.length < PAGE;
  $("earlier").onclick = async () => {
    before = rows.at(-1).id;
    await refresh();
    $("log-page").scrollTop = 0;
  };
}
