/* The panel of labels: each key's largest values, to filter by. */
/* exported showLabels */

const VALUES_PER_KEY = 8;

/** @param {Scene} scene @param {ChangeView} change */
function showLabels({ subset, view }, change) {
    const { profile } = subset, wanted = byId("label-search", HTMLInputElement).value.toLowerCase();
    const list = byId("label-list");

    list.replaceChildren();
    for (const [key, values] of [...profile.labels].sort(([a], [b]) => a.localeCompare(b))) {
        /* A key's own conditions are left out, so that its other values can be added. */
        const others = view.where.filter(label => !label.startsWith(`${key}=`));
        const scope = others.length < view.where.length ? new Subset(profile, others, view.range) : subset;
        const sums = new Map([...values.values()].map(id => [id, /** @type {Pair} */ ([0, 0])]));

        for (const row of scope.rows)
            /** @type {Pair} */ (sums.get(profile.labelOf(row, key)))[profile.sideOf(row)] += scope.weights[row];

        const found = [...sums].map(([id, sum]) => ({ id, sum, name: profile.functions[id].name }))
            .filter(({ sum, name }) => scope.size(sum) || view.where.includes(name))
            .filter(({ name }) => name.toLowerCase().includes(wanted))
            .sort((a, b) => scope.size(b.sum) - scope.size(a.sum));
        const shown = found.filter(({ name }, i) => i < VALUES_PER_KEY || view.where.includes(name));

        if (shown.length)
            list.append(make("h2", {}, key));
        for (const { id, sum, name } of shown) {
            const checked = view.where.includes(name);
            const where = checked ? view.where.filter(label => label !== name) : [...view.where, name];
            const line = make("label", { className: "bar", title: name },
                make("input", { type: "checkbox", id: `label-${id}`, checked, onchange: () => change({ where }) }),
                make("span", {}, name.slice(key.length + 1)), " ",
                make("span", { className: "faint" }, formatShare(scope.share(sum))));

            line.style.setProperty("--share", `${100 * scope.share(sum)}%`);
            list.append(line);
        }
        if (found.length > shown.length)
            list.append(make("p", { className: "faint" }, `and ${found.length - shown.length} more`));
    }
}
