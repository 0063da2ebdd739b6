"""Chroma and Qdrant, with no framework between them and the application."""

STORES = ("crewai", "vector_stores")


def hits(outcome):
    return [[hit.id for hit in fact.retrieval.hits] for fact in outcome.of_kind("retrieval")]


def test_chromas_hits_keep_their_ids_in_and_outside_a_tool(rig, tmp_path):
    outcome = rig.record(STORES, "chroma", tmp_path)

    assert hits(outcome) == [["near", "far"], ["far", "near"], ["far"], ["near"]], outcome.answer
    assert outcome.of_kind("retrieval")[-1].call.tool == "search_notes"
    entries = rig.manifest(outcome.runs[0])
    assert {path: entry["external"] for path, entry in entries.items()} == {
        "chroma://notes/near": True,
        "chroma://notes/far": True,
    }
    assert not any(b"CANARY-text" in body for _, body in rig.tap.sent)


def test_qdrants_hits_keep_their_ids_in_every_shape_of_answer(rig, tmp_path):
    outcome = rig.record(STORES, "qdrant", tmp_path)

    assert hits(outcome) == [["7", "8"], ["8"], ["7"], ["7", "8"], ["8"]], outcome.answer
    assert [found["run"] for found in rig.query("impact", "qdrant://notes/7")["runs"]] == outcome.runs


def test_a_query_beneath_a_frameworks_retriever_counts_once(rig, tmp_path):
    outcome = rig.record(STORES, "beneath_a_retriever", tmp_path)

    assert hits(outcome) == [["near"]], outcome.answer
