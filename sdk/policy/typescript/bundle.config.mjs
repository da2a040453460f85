// The host supplies this import, so the bundler must leave it.
export default { external: [/^lockgate:/] };
