package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/sluicemq/sluice/engine/admin"
)

// table aligns the cells that tabs part. It buffers its output, which tabwriter writes a cell at a time.
type table struct {
	*tabwriter.Writer
	out *bufio.Writer
}

func newTable(out io.Writer) table {
	buffer := bufio.NewWriter(out)
	return table{tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0), buffer}
}

func (t table) Flush() error { return cmp.Or(t.Writer.Flush(), t.out.Flush()) }

func printStatus(out io.Writer, status admin.Status) error {
	if status.Cluster == "" {
		return nil
	}
	fmt.Fprintf(out, "%s\n\n", printable(headline(status)))
	table := newTable(out)
	fmt.Fprintln(table, "NAME\tADDRESS\tID\tHOME\tLEADS\tHOLDS\tDISK\tSTATE")
	for _, m := range status.Members {
		disk := "-"
		if m.DiskLimit > 0 {
			disk = fmt.Sprintf("%s (%d%%)", mebibytes(m.Bytes), 100*m.Bytes/m.DiskLimit)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%s\t%s\n",
			printable(m.Name), cmp.Or(printable(m.Address), "-"), m.ID, m.Role, m.Leads, m.Replicas, disk, printable(condition(m)))
	}
	fmt.Fprintln(table, "\nSHARD\tLEADER\tREPLICAS\tQUEUES\tTOPICS\tMESSAGES\tBACKLOG")
	for _, s := range status.Shards {
		var voters []string
		for _, id := range s.Voters {
			voters = append(voters, status.Name(id))
		}
		figures := fmt.Sprintf("%d\t%d\t%d\t%s", s.Queues, s.Topics, s.Messages, mebibytes(s.Bytes))
		if s.Leader == "" {
			figures = "-\t-\t-\t-"
		} else if s.Problem != "" {
			figures += " (" + printable(s.Problem) + ")"
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", s.ID, printable(cmp.Or(status.Name(s.Leader), "none")), printable(strings.Join(voters, " ")), figures)
	}
	if len(status.Moves) > 0 {
		fmt.Fprintln(table, "\nMOVES")
	}
	for _, m := range status.Moves {
		fmt.Fprintln(table, printable(describeMove(status, m)))
	}
	return table.Flush()
}

func headline(status admin.Status) string {
	line := fmt.Sprintf("Cluster %s has %d of %d replicas", cmp.Or(status.Title, status.Cluster), status.ReplicasUp(), status.Replicas)
	if status.Leader == "" {
		line += " and no leader"
	}
	if ailing := ailments(status); ailing != "" {
		line += ": " + ailing
	}
	return line + "."
}

// ailments names the members that are down, or cannot store what they are sent.
func ailments(status admin.Status) string {
	var all []string
	for _, m := range status.Members {
		if !m.Up {
			all = append(all, m.Name+" is down")
		} else if m.Problem != "" {
			all = append(all, m.Name+" cannot write")
		}
	}
	return strings.Join(all, ", ")
}

func condition(m admin.Member) string {
	state := "up"
	switch {
	case !m.Up:
		state = "down (" + m.Problem + ")"
	case m.Problem != "":
		state = "not ready (" + m.Problem + ")"
	case !m.Ready:
		state = "not ready"
	}
	if m.Role == admin.Remote && m.ToCopy > 0 {
		state += fmt.Sprintf(", copying %d%% of %s", 100*m.Copied/m.ToCopy, mebibytes(m.ToCopy))
	} else if m.Role == admin.Remote && !m.Draining {
		state += fmt.Sprintf(", %.1f s behind", float64(m.Behind)/1000)
	}
	switch {
	case m.Draining && m.Replicas == 0:
		state += ", drained"
	case m.Draining:
		state += ", draining"
	case m.Crowded:
		state += ", near its disk limit"
	}
	if m.FullIn > 0 {
		state += fmt.Sprint(", disk full in ", (time.Duration(m.FullIn) * time.Millisecond).Round(time.Second))
	}
	return state
}

func describeMove(status admin.Status, m admin.Relocation) string {
	what := m.Queue
	if !admin.PlacedAddress(what).IsTopic() {
		what = "queue " + what
	}
	switch node := status.Name(m.Node); {
	case m.Kind == admin.AddReplica && m.Bytes > 0:
		return fmt.Sprintf("shard %d: copying to %s, %d%% of %s", m.Shard, node, 100*m.Copied/m.Bytes, mebibytes(m.Bytes))
	case m.Kind == admin.AddReplica:
		return fmt.Sprintf("shard %d: %s is catching up", m.Shard, node)
	case m.Kind == admin.DropReplica:
		return fmt.Sprintf("shard %d: %s gives up its replica", m.Shard, node)
	case m.Kind == admin.MoveLeader:
		return fmt.Sprintf("shard %d: %s is to lead", m.Shard, node)
	case !m.Planned:
		return fmt.Sprintf("%s: moving from shard %d to %d, %s left", what, m.From, m.Shard, mebibytes(m.Bytes))
	case m.With > 0:
		what += fmt.Sprintf(" and %d more", m.With)
	}
	return fmt.Sprintf("%s: planned from shard %d to %d, %s", what, m.From, m.Shard, mebibytes(m.Bytes))
}

func printQueues(out io.Writer, queues []admin.Queue) error {
	table := newTable(out)
	fmt.Fprintln(table, "QUEUE\tSHARD\tMESSAGES\tBACKLOG\tSENT/S")
	for _, q := range queues {
		shard := strconv.Itoa(q.Shard)
		switch {
		case q.LeavingFor != 0:
			shard += fmt.Sprint(", leaving for ", q.LeavingFor)
		case q.Arriving:
			shard += ", arriving"
		case q.Pinned:
			shard += ", pinned"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%.0f\n", printable(q.Name), shard, q.Messages, mebibytes(q.Bytes), q.Rate)
	}
	return table.Flush()
}

func mebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }

// printable keeps a node's name from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
