/* What was run, where and when, and what became of its events. */
/* exported showAbout */

/** In UTC, since a page travels.
 * @param {Run} run */
function describeTime({ start, end }) {
    if (!start)
        return "";

    const date = `${new Date(1000 * start).toISOString().slice(0, 19).replace("T", " ")} UTC`;
    return end > start ? `${date}, for ${formatAmount(1000 * (end - start), "milliseconds")}` : date;
}

/** @param {Profile} profile */
function showAbout({ runs, compares, version }) {
    const [run] = runs, title = run.host ? `${run.tool} on ${run.host}` : run.tool;
    const amounts = runs.map(({ rows, unit }) => formatAmount(sumOf(rows.values), unit));

    document.title = byId("title").textContent = title;
    byId("summary").replaceChildren(
        [amounts.join(", compared with "), describeTime(run), run.invocation].filter(Boolean).join(" · "));
    if (run.lost)
        byId("summary").prepend(make("strong", {}, `${formatShare(run.lost / run.seen)} lost`), " · ");

    runs.forEach((each, side) => {
        const facts = [
            ["Command", side === OWN && each.invocation],
            ["Host", each.host],
            ["Kernel", each.kernel],
            ["Time", describeTime(each)],
            [each.host ? "Result" : "As read", each.summary],
            [`Accounts, in ${each.unit}`, each.accounts.replace(/^: /gm, "").trim()],
            ["Written by", side === OWN && `wholestack ${version}`],
        ];

        byId("about-runs").append(make("h2", {}, side === BASE ? "The base" : compares ? "The report" : title),
            make("dl", {}, ...facts.flatMap(([term, text]) =>
                term && text ? [make("dt", {}, term), make("dd", {}, text)] : [])));
    });
}
