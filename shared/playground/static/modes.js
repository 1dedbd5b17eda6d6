// How the page treats each mode: pipelines/<mode>/view.js, which is served here as <mode>.js. Its default export has:
//
//   challenge, empty        the form's heading, and what stands in the place of a result
//   fields                  the form's texts; `initial(round)` fills one in
//   examples(task)          drafts to start from
//   request(values, meant)  the request, if it is not the form's values as they are
//   choices(round)          the labels that the writer can mean, if there is a fixed set
//   typedLabel              or else the title of the box into which the writer types what is meant
//   judge(attempt)          `{ said, fooled, detail }`, from `round`, `reply` and `meant`;
//                           a mode without it keeps no history
//   drawnFrom               a field of every reply that `view` can show
//   view(attempt)           the nodes that show a reply; with `isRecalled`, it runs no model until told to

export const MODES = {};

/** Returns the rounds whose mode has a view. */
export async function withViews(rounds) {
  const load = async (mode) => (MODES[mode] = (await import(`./${mode}.js`)).default);
  await Promise.allSettled([...new Set(rounds.map(({ mode }) => mode))].map(load));
  return rounds.filter(({ mode }) => Object.hasOwn(MODES, mode));
}
