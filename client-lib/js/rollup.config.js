// Makes freshet.js, the one file that users copy, from src/. `npm run bundle` writes it, and
// `npm run lint` fails if it is out of date.
export default {
  input: 'client-lib/js/src/index.js',
  treeshake: false,
  output: {
    format: 'es',
    banner: `// The Freshet client for browsers and Node. freshet.d.ts describes what it exports.
// Generated from client-lib/js/src by \`npm run bundle\`: make changes there.
`,
  },
  plugins: [
    {
      name: 'drop-type-imports', // They name files that users do not have.
      renderChunk: (code) => code.replace(/^\/\*\* @import .*\n/gm, '').replace(/\n{3,}/g, '\n\n'),
    },
  ],
};
