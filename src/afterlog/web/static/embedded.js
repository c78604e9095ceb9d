// The API responses that an exported HTML file embeds in place of a server.

const script = document.getElementById("saved");

/** `{ run, answers }`, with each response keyed by its URL. Null when there is a server. */
export const embedded = script && unpack(JSON.parse(script.textContent));

/** Rebuild values from a table in which arrays and objects refer to earlier entries by index. */
function unpack(table) {
  table.forEach((entry, index) => {
    if (Array.isArray(entry)) table[index] = entry.map((item) => table[item]);
    else if (entry instanceof Object) for (const key in entry) entry[key] = table[entry[key]];
  });
  return table.at(-1);
}
