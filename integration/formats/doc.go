// Package formats has only tests. They open the data directories that earlier releases wrote, which are in
// testdata and never change. A release with a new format adds its own:
//
//	go test ./integration/formats -write format-2.tar.gz
package formats
