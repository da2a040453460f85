# Stand-ins that let `opa check` and `opa test` read a policy which says `import data.lockgate`.
# Lockgate ignores this package and calls the real functions.
# A test gives its own answer: `main.deny with lockgate.total as 450`.
package lockgate

# total(scope, key): what the counter held before this call.
total(_, _) := 0

# match_paths(pattern): "never", "maybe" or "always" for each of input.facts.paths.
match_paths(_) := []
