// Checks our checkpoints and proofs with Go's sumdb packages, which share no code with ours.
//
//	sumdb-check inclusion VKEY PROOF_FILE RECORD_FILE
//	sumdb-check consistency VKEY OLD_CHECKPOINT_FILE ADD_CHECKPOINT_FILE
package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	return value
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func number(text string) int64 { return must(strconv.ParseInt(text, 10, 64)) }

func openTree(vkey, signed string) tlog.Tree {
	opened := must(note.Open([]byte(signed), note.VerifierList(must(note.NewVerifier(vkey)))))
	lines := strings.Split(opened.Text, "\n")
	return tlog.Tree{N: number(lines[1]), Hash: must(tlog.ParseHash(lines[2]))}
}

func hashes(lines []string) (parsed []tlog.Hash) {
	for _, line := range lines {
		parsed = append(parsed, must(tlog.ParseHash(line)))
	}
	return parsed
}

func main() {
	vkey, first, second := os.Args[2], read(os.Args[3]), read(os.Args[4])
	if os.Args[1] == "inclusion" {
		head, signed, _ := strings.Cut(first, "\n\n")
		lines, tree := strings.Split(head, "\n"), openTree(vkey, signed)
		index := number(strings.TrimPrefix(lines[1], "index "))
		must(0, tlog.CheckRecord(hashes(lines[2:]), tree.N, tree.Hash, index, tlog.RecordHash([]byte(second))))
	} else {
		head, signed, _ := strings.Cut(second, "\n\n")
		old, tree := openTree(vkey, first), openTree(vkey, signed)
		must(0, tlog.CheckTree(hashes(strings.Split(head, "\n")[1:]), tree.N, tree.Hash, old.N, old.Hash))
	}
	fmt.Println("ok")
}
