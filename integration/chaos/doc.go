// Package chaos has only tests. They put real processes and real clients through faults and long wear, and
// check what the clients saw. docs/reliability.md says how to run the long forms.
package chaos
