import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_proto.tools.shell import shell_reads
from flight_recorder_proto.tools.shell_writes import shell_writes


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat -n a.md 'b c.md' > out.md 2>&1", ["a.md", "b c.md"]),
        ("head -n 5 a; head -3 b; head -c9 c; head d", ["a 1-5", "b 1-3", "c 0-9", "d 1-10"]),
        ("tail -n 5 a && tail -n +7 b", ["a", "b 7-0"]),
        ("sed -n '10,20p' a | sed s/x/y/; sed -i '' -e s/x/y/ b", ["a 10-20", "b"]),
        ("grep -rn -A 2 pattern src a; rg -g '*.py' -e pattern b", ["src", "a", "b"]),
        ("curl -sS -H 'Referer: https://no.test' -o out https://e.com/a?b=1", ["https://e.com/a?b=1"]),
        ("wget -qO- https://e.com/", ["https://e.com/"]),
        ("cd docs && cat a; (cd sub; cat b); cat ../c", ["docs/a", "docs/sub/b", "c"]),
        ("KEY=$X sudo /bin/cat a # cat b", ["a"]),
        ("wc -l < a", ["a"]),
        (["bash", "-lc", "cat a"], ["a"]),
        (["cat", "$a"], ["$a"]),
        ('cat $FILE "$(ls)" *.md ~/a - /dev/null', []),
        ("cd $DIR; cat a", []),
        ("cat > out <<EOF\ncat secret words\nEOF", []),
        ("cat <<EOF\ncat words\nEOF\ncat a \\\n b", ["a", "b"]),
        ("echo 'cat a'; cat 'unclosed", []),
    ],
)
def test_only_certain_reads_are_inferred(command, expected):
    found = [
        " ".join([read.target, *(f"{r.start}-{r.end}" for r in read.ranges)]) for read in shell_reads(command)
    ]
    assert found == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo x > a 2>&1; echo y >>b 2> c &>d >/dev/null >&2", ["a", "b", "c", "d"]),
        (
            "sed -i.safe s/x/y/ a; sed -Ei -e s/x/y/ b c; sed -i '' s/x/y/ d; sed -n 1p e",
            ["a", "b", "c", "d"],
        ),
        ("make | sudo tee -a /var/a b", ["/var/a", "b"]),
        ("cp -r a b; cp c d/; cp e f g; cp -t h i", ["b", "d/c", "g/e", "g/f", "h/i"]),
        ("cd docs && mv a ../b && rm -rf -- c", ["b", "docs/c"]),
        ("cat > a <<EOF\nrm words > here\nEOF\nrm b", ["a", "b"]),
        ("python - <<'E'\nprint(1 > 2)\nE", []),
        ("[[ $a > b ]]; (( c > d )); echo $((e > f)) '>' \"g > h\"", []),
        ("rm $X *.md; echo > $OUT; cd $DIR; rm a", []),
        (["bash", "-lc", "echo > a"], ["a"]),
    ],
)
def test_only_certain_writes_are_inferred(command, expected):
    assert [write.name for write in shell_writes(command)] == expected


@pytest.mark.parametrize(
    ("command", "content", "is_whole"),
    [
        ("cat > a <<'E'\n$x \\\n\nE", "$x \\\n\n", True),
        ("cat <<-E >> a\n\tx\n\tE", "x\n", False),
        ("tee a <<E\nx\nE", "x\n", True),
        ("cat > a <<E\n$x\nE", None, True),
        ("cat > a <<E\ncut sho", None, True),
        ("sort > a <<E\nx\nE", None, True),
        ("cat > a <<E\nx\nE\nsed -i s/x/y/ a", None, False),
    ],
)
def test_a_here_document_is_the_content_only_where_that_is_certain(command, content, is_whole):
    assert [(write.content, write.is_whole) for write in shell_writes(command)] == [(content, is_whole)]


@given(
    st.lists(
        st.sampled_from(
            [
                "cat",
                "sed",
                "head",
                "-n",
                "sh",
                "-c",
                "'",
                '"',
                "\\",
                "(",
                ")",
                "<",
                "9" * 30,
                "a",
                "<<",
                ">",
                "\n",
                "mv",
                "cp",
                "-t",
                "-i",
            ]
        )
    )
)
def test_no_command_line_raises(words):
    assert all(read.target for read in shell_reads(" ".join(words)) + shell_reads(words))
    assert all(write.name for write in shell_writes(" ".join(words)) + shell_writes(words))
