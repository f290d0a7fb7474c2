// Which records answer a query, and in what order. The records that it names come first. The rest
// go by their BM25 score and their page's, weighted by their kind. No word of the query is required.
function searchEngine(records) {
  const WEIGHTS = {
    glossary: 1, definition: 1, theorem: 1, claim: 0.7, exercise: 0.7, notation: 0.7,
    api: 0.5, citation: 0.5, proof: 0.5, equation: 0.5, solution: 0.5,
  };
  const GREEK = ("alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron " +
    "pi rho sigma sigma tau upsilon phi chi psi omega").split(" ");
  // The usual lists keep "what" and "how", or drop the "least" of "least squares".
  const STOP_WORDS = new Set(`a about actually also am an and any are as at be been but by can could
    did do does explain for from get had happen happens has have how i if in instead into is it its
    just know like look me much my need of on or really should show so some than that the their them
    then there these they thing this to try us use versus vs want was way we were what when where
    which who why will with work would you your`.split(/\s+/));
  const stemmer = new PorterStemmer();
  const stems = new Map();
  const stem = (word) => stems.get(word) ?? stems.set(word, stemmer.stemWord(word)).get(word);

  // Of TeX's commands, only letters and roots are words. "3.1" is one word.
  const spoken = (command, name) => ([...GREEK, "ell", "sqrt"].includes(name) ? ` ${name} ` : " ");
  const words = (text) =>
    text
      .replaceAll("ℓ", " ell ")
      .replaceAll("√", " sqrt ")
      .normalize("NFKD")
      .toLowerCase()
      .replace(/\\(?:var)?([a-z]+)/g, spoken)
      .replace(/\p{M}|['’]s\b|n['’]t\b/gu, "")
      .replace(/[α-ω]/g, (letter) => ` ${GREEK[letter.charCodeAt(0) - 945]} `)
      .replace(/(?<=\w\w[iy])z(?=e|ing|ation)/g, "s") // minimizer, minimiser
      .match(/\d+(?:\.\d+)*|\p{L}+/gu) ?? [];
  const keywords = (text) => words(text).filter((word) => !STOP_WORDS.has(word)).map(stem);
  // Neighbouring words are also joined, so that a phrase counts and "dataset" finds "data set".
  const pairs = (list) => list.slice(1).map((word, at) => list[at] + word);
  const withPairs = (list) => [...list, ...pairs(list)];

  const tokens = ({ label, title, terms, text }) => {
    const name = label.replace(/[a-z](?=[A-Z])/g, "$& "); // GaussianMixtures is two words
    const heading = withPairs(keywords(`${name} ${title} ${terms.join(" ")}`));
    return [...heading, ...heading, ...heading, ...withPairs(keywords(text))];
  };
  const documents = new Map(records.map((record) => [record, tokens(record)]));
  const pageOf = ({ url }) => url.split("#")[0];
  const pages = new Map(records.map((record) => [pageOf(record), []]));
  for (const [record, own] of documents) pages.get(pageOf(record)).push(...own);
  const [scores, pageScores] = [bm25(documents), bm25(pages)];

  // A page's opening says what it is about, whereas the reference pages mention everything.
  const weight = ({ kind, url, path }) => {
    if (kind !== "section") return WEIGHTS[kind];
    if (!path.length) return 1.2;
    return /\/(api|claims|departures|notation)\.html|#further-reading/.test(url) ? 0.7 : 1;
  };

  // A word that the book lacks becomes the commonest that it begins, or that is one slip from it.
  // The first letter must agree, so "unbalanced" never becomes "balanced".
  const vocabulary = [...stems.keys()];
  const uses = (word) => scores([[stem(word), 1]]).size;
  const isSlip = (typed, word) => {
    let same = 0;
    while (same < typed.length && typed[same] === word[same]) same++;
    const [a, b] = [typed.slice(same), word.slice(same)];
    const swapped = a === b[1] + b[0] + b.slice(2);
    const edited = a.slice(1) === b || a === b.slice(1) || a.slice(1) === b.slice(1);
    return same > 0 && (swapped || (edited && typed.length > 5)); // "stuck" is no slip for "stack"
  };
  const correct = (typed) => {
    if (!/^\D{3}/.test(typed) || STOP_WORDS.has(typed) || uses(typed)) return typed;
    const candidates = vocabulary.filter((word) => word.startsWith(typed) || isSlip(typed, word));
    return candidates.sort((a, b) => uses(b) - uses(a))[0] ?? typed;
  };

  // How surely the query names a record: 2 by its label or symbol, 1 by its title or a synonym.
  const key = (text) => keywords(text.replace(/\x02.*?\x03/g, "")).join("");
  const naming = ({ kind, label, title, terms, text }, typed, asked) => {
    const lower = typed.toLowerCase();
    if (kind === "api") {
      // "train" and "iccl.LDA" can only be code, whereas "LDA" and "loss" are the book's words too.
      const code = /[._]|[a-z][A-Z]/.test(typed) || (label === `iccl.${typed}` && /[a-z]/.test(typed));
      return code && `.${label}`.toLowerCase().endsWith(`.${lower}`) ? 2 + 1 / label.length : 0;
    }
    if (kind === "claim") return label === lower ? 2 : 0;
    if (kind === "citation") return terms.some((author) => keywords(author).at(-1) === asked) ? 1 : 0;
    if (kind === "notation") {
      const inCode = typed.includes("_") && text.split(/[:,] /).includes(typed);
      if (inCode || terms.includes(typed) || label.includes(`\x02\\${typed}\x03`)) return 2;
      return terms.some((symbol) => words(symbol)[0] === lower) ? 1 : 0;
    }
    // "Theorem 3.1", "Thm. 3.1" and "eq (3.1)" all give a label's first two letters and its number.
    const [, start, number] = lower.match(/^([a-z]{0,2})[a-z]*\W*(\d+(?:\.\d+)?)\W*$/) ?? [];
    if (number && label.endsWith(` ${number}`) && label.toLowerCase().startsWith(start)) return 2;
    const names = kind === "glossary" ? [...title.split(", "), ...terms] : [title];
    return asked && names.map(key).includes(asked) ? 1 : 0;
  };

  return (query) => {
    const typed = query.trim().replace(/^claim\s+(?=\S+-)|^[`"“$\\]+|(\(\))?[`"”$]*$|\^(?=\*)/gi, "");
    const given = words(typed);
    const corrected = given.map(correct).join(" ");
    const sought = keywords(corrected);
    const weighted = new Map([...pairs(sought).map((pair) => [pair, 0.4]), ...sought.map((word) => [word, 1])]);
    const [found, onPage] = [scores(weighted), pageScores(weighted)];
    const score = (record) => weight(record) * (found.get(record) ?? 0) * Math.sqrt(onPage.get(pageOf(record)) ?? 0);
    const matches = (text) => keywords(text).filter((word) => sought.includes(word));
    const byRank = (a, b) => b.named - a.named || b.score - a.score;
    const hits = records
      .map((record) => ({ record, matches, named: naming(record, typed, sought.join("")), score: score(record) }))
      .filter((hit) => hit.named || hit.score)
      .sort(byRank);
    // A page's second hit counts for a half, and its third for a third, so other pages get a turn.
    const listed = new Map();
    for (const hit of hits) {
      const page = pageOf(hit.record);
      listed.set(page, (listed.get(page) ?? 0) + 1);
      hit.score /= listed.get(page);
    }
    return { hits: hits.sort(byRank), instead: corrected === given.join(" ") ? "" : corrected };
  };
}
