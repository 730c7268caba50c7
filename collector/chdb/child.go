package chdb

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/ebitengine/purego"
)

// childName is the name by which the child knows what it is, and under which ps shows it.
const childName = "sluice-clickhouse"

// RunIfChild returns at once, unless a Server started this process. Then it is ClickHouse, and never returns.
func RunIfChild() {
	if len(os.Args) < 2 || os.Args[0] != childName {
		return
	}
	if err := runEngine(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runEngine(library string, arguments []string) error {
	// Confinement binds one thread and those that it starts, which are then all of the engine's.
	runtime.LockOSThread()
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return err
	}
	var (
		run     func(argc int32, argv []*byte) uintptr
		errorOf func(result uintptr) string
	)
	for name, function := range map[string]any{"chdb_query_cmdline": &run, "chdb_result_error": &errorOf} {
		symbol, err := purego.Dlsym(handle, name)
		if err != nil {
			return err
		}
		purego.RegisterFunc(function, symbol)
	}
	if err := confine(library); err != nil {
		return fmt.Errorf("confining ClickHouse: %w", err)
	}
	var argv []*byte
	for _, argument := range append([]string{"clickhouse"}, arguments...) {
		argv = append(argv, &[]byte(argument + "\x00")[0])
	}
	defer runtime.KeepAlive(argv)
	if text := errorOf(run(int32(len(argv)), append(argv, nil))); text != "" {
		return errors.New(text)
	}
	return nil
}
