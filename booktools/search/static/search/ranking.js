// Which records answer a query, and in what order. MiniSearch scores the words. Above its order go
// the records that the query names: by label, then where a term is defined, then by title.
function searchEngine(records) {
  const WEIGHTS = {
    definition: 1.6, theorem: 1.4, section: 1.2, notation: 1, claim: 0.9, exercise: 0.6,
    api: 0.5, citation: 0.4, proof: 0.4, equation: 0.4, solution: 0.3,
  };
  const GREEK = ("alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron " +
    "pi rho sigma sigma tau upsilon phi chi psi omega").split(" ");
  const SHORT = new Map(Object.entries({
    thm: "theorem", prop: "proposition", def: "definition", cor: "corollary", eq: "equation",
    eqn: "equation", ex: "exercise", ch: "chapter",
  }));
  // What readers type, and the book's word for it.
  const SYNONYMS = [
    [/learning.rate/i, "step size"], [/\bICL\b/i, "in-context learning"], [/\bSGD\b/i, "fresh prompts"],
    [/bayes.optimal$/i, "Bayes rule"], [/multi.?head(.attention)?/i, "many heads"], [/homework/i, "assignments"],
  ];
  const FILLER = new Set("a an and are do does for how in is it its of on the to what why with".split(" "));
  const stemmer = new PorterStemmer();
  const stems = new Map();
  const stem = (word) => stems.get(word) ?? stems.set(word, stemmer.stemWord(word)).get(word);

  // Of a formula, only Greek letters, roots and operators' names are words. "3.1" is one word.
  const spoken = (tex) =>
    (tex.match(/\\[A-Za-z]+|[A-Za-z]{3,}/g) ?? [])
      .map((word) => word.replace(/^\\(var)?/, (slash) => slash && "\\"))
      .filter((word) => word[0] !== "\\" || /ell$|sqrt$/.test(word) || GREEK.includes(word.slice(1).toLowerCase()))
      .join(" ");
  const words = (text) =>
    text
      .replace(/\x02([^\x03]*)\x03/g, (_, tex) => ` ${spoken(tex)} `)
      .replaceAll("ℓ", " ell ")
      .replaceAll("√", " sqrt ")
      .normalize("NFKD")
      .toLowerCase()
      .replace(/\p{M}|['’]s\b/gu, "")
      .replace(/[α-ω]/g, (letter) => ` ${GREEK[letter.charCodeAt(0) - 945]} `)
      .replace(/(?<=\w\w[iy])z(?=e|ing|ation)/g, "s") // minimizer, minimiser
      .match(/\d+(?:\.\d+)*|\p{L}+/gu) ?? [];
  const meant = (list) => (list.every((word) => FILLER.has(word)) ? list : list.filter((word) => !FILLER.has(word)));
  const key = (list) => meant(list).map(stem).join(" ");
  const keyOf = (text) => key(words(text));

  const index = new MiniSearch({
    fields: ["label", "title", "terms", "text"],
    tokenize: words,
    processTerm: (word) => [word, `=${stem(word)}`],
    searchOptions: {
      tokenize: (term) => [term],
      processTerm: (term) => term,
      boost: { label: 3, title: 3, terms: 3 },
      boostDocument: (id) => WEIGHTS[records[id].kind],
    },
  });
  index.addAll(records.map((record, id) => ({
    ...record,
    id,
    label: `${record.label} ${record.kind === "api" ? record.label.replace(/[a-z](?=[A-Z])/g, "$& ") : ""}`,
    terms: record.terms.join(", "),
  })));

  // The numbered chapters define the terms, and the first to introduce one has the definition.
  const definers = new Map();
  records.forEach(({ kind, label, title, path, terms }, id) => {
    const numbered = /^\d/.test(path[0] ?? label.replace("Chapter ", ""));
    const summary = records.filter((other) => other.title === title).length > 5; // "What to remember"
    if (!numbered || summary || !["section", "definition", "theorem"].includes(kind)) return;
    terms.forEach((term, at) => {
      const short = at > 0 && /^[A-Z]+$/.test(term);
      const earlier = records[definers.get(keyOf(term))];
      if (short) definers.set(keyOf(term), definers.get(keyOf(term)) ?? keyOf(terms[at - 1]));
      else if (!earlier || (kind === "definition" && earlier.kind !== kind)) definers.set(keyOf(term), id);
    });
    // A later heading on the same page is the fuller account of a term that was only mentioned.
    const mention = records[definers.get(keyOf(title))];
    const samePage = mention?.url.split("#")[0] === records[id].url.split("#")[0];
    if (kind === "definition" || (samePage && mention.kind === "section")) definers.set(keyOf(title), id);
  });
  const definer = (term) => {
    const found = definers.get(term);
    return typeof found === "string" ? definers.get(found) : found;
  };

  const rank = (record, id, typed, asked) => {
    const { kind, label, title, terms } = record;
    if (kind === "api") {
      if (!`.${label}`.toLowerCase().endsWith(`.${typed.toLowerCase()}`)) return 0;
      // "train" and "iccl.LDA" can only be code, whereas "LDA" and "loss" are the book's words too.
      const code = /[._]|[a-z][A-Z]/.test(typed) || (label === `iccl.${typed}` && /[a-z]/.test(typed));
      return (code ? 6 : 1) + 1 / label.split(".").length;
    }
    if (kind === "claim") return label === typed.toLowerCase() ? 6 : 0;
    if (kind === "citation") return terms.some((name) => ` ${keyOf(name)}`.endsWith(` ${asked}`)) ? 1 : 0;
    if (kind === "notation") {
      if (terms.includes(typed) || label.includes(`\x02\\${typed}\x03`)) return 5.5;
      if (terms.some((symbol) => keyOf(symbol) === asked)) return 5;
      if (typed.includes("_") && record.text.split(/[:,] /).includes(typed)) return 5; // its name in code
      return title.split(/[:;,] | and /).some((meaning) => keyOf(meaning.replace(/\x02.*?\x03/g, "")) === asked) ? 1.8 : 0;
    }
    if (label && (keyOf(label) === asked || (kind !== "section" && label.endsWith(` ${asked}`)))) return 6;
    if (definer(asked) === id) return 4;
    return keyOf(title) === asked ? 2 : 0;
  };

  // A word that is not in the book becomes the commonest that it begins, or the nearest in spelling.
  const mend = (word) => {
    if (word.length < 3 || /\d/.test(word) || index.search(`=${stem(word)}`).length) return word;
    for (const options of [{ prefix: true }, ...[1, 2].filter((n) => word.length > 2 * n + 1).map((fuzzy) => ({ fuzzy }))]) {
      const counts = new Map();
      for (const { terms } of index.search(word, options)) {
        for (const term of terms) if (term[0] !== "=") counts.set(term, (counts.get(term) ?? 0) + 1);
      }
      if (counts.size) return [...counts].sort((a, b) => b[1] - a[1])[0][0];
    }
    return word;
  };

  return (query) => {
    const typed = query.trim().replace(/^claim\s+(?=\S+-)|^[`"“$\\]+|(\(\))?[`"”$]*$|\^(?=\*)/gi, "");
    const given = words(SYNONYMS.reduce((text, pair) => text.replace(...pair), typed))
      .map((word, at, all) => (/^\d/.test(all[at + 1]) && SHORT.get(word)) || word);
    const mended = given.map(mend);
    const asked = key(mended);
    const queries = meant(mended).map((word) => ({
      combineWith: "OR",
      queries: [`=${stem(word)}`, { queries: [word], prefix: /^\D{4}/.test(word) }],
    }));
    let found = index.search({ combineWith: "AND", queries });
    const partial = !found.length;
    if (partial) found = index.search({ queries });
    const hits = found.map(({ id, score, terms }) => {
      const record = records[id];
      const phrase = queries.length > 1 && ` ${keyOf(`${record.title} ${record.text}`)} `.includes(` ${asked} `);
      const stems = new Set(terms.map((term) => (term[0] === "=" ? term.slice(1) : stem(term))));
      return {
        record,
        rank: rank(record, id, typed, asked),
        score: phrase ? 3 * score : score,
        matches: (text) => words(text).map(stem).filter((each) => stems.has(each)),
      };
    });
    hits.sort((a, b) => b.rank - a.rank || b.score - a.score);
    const changed = mended.some((word, at) => !word.startsWith(given[at]));
    return { hits, partial, instead: changed ? mended.join(" ") : "" };
  };
}
