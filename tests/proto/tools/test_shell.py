import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_proto.tools.shell import shell_reads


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
        ("echo 'cat a'; cat 'unclosed", []),
    ],
)
def test_only_certain_reads_are_inferred(command, expected):
    found = [
        " ".join([read.target, *(f"{r.start}-{r.end}" for r in read.ranges)]) for read in shell_reads(command)
    ]
    assert found == expected


@given(
    st.lists(
        st.sampled_from(
            ["cat", "sed", "head", "-n", "sh", "-c", "'", '"', "\\", "(", ")", "<", "9" * 30, "a"]
        )
    )
)
def test_no_command_line_raises(words):
    assert all(read.target for read in shell_reads(" ".join(words)) + shell_reads(words))
