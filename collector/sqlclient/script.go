package sqlclient

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
)

// piece matches a comment, a quoted text or name, or one other character. What is still open reaches to the end.
var piece = regexp.MustCompile(`(?s)(--[^\n]*|/\*.*?(?:\*/|$))|'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|` + "`(?:[^`\\\\]|\\\\.)*`?|\\S")

// split cuts off the statements that end with a semicolon. rest is blank unless another has begun.
func split(text string) (statements []string, rest string) {
	start := -1
	for _, at := range piece.FindAllStringSubmatchIndex(text, -1) {
		found, isComment := text[at[0]:at[1]], at[2] >= 0
		switch {
		case found == ";" && start >= 0:
			statements = append(statements, text[start:at[0]])
			start = -1
		case found == ";" || start >= 0:
		case !isComment || strings.HasPrefix(found, "/*") && !strings.HasSuffix(found, "*/"):
			start = at[0]
		}
	}
	if start >= 0 {
		rest = text[start:]
	}
	return statements, rest
}

// Run runs statements that are separated by semicolons, up to the first that fails.
func (c Client) Run(ctx context.Context, script string, out io.Writer) error {
	statements, rest := split(script)
	if rest != "" {
		statements = append(statements, rest)
	}
	if len(statements) == 0 {
		return errors.New("the query is empty: try SHOW TABLES")
	}
	for _, statement := range statements {
		if err := c.Query(ctx, statement, out); err != nil {
			return err
		}
	}
	return nil
}
