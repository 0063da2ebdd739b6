"""Queries real, local vector stores: directly, in a tool, and beneath a framework's retriever."""

import chromadb
from qdrant_client import AsyncQdrantClient, QdrantClient, models

import flight_recorder as fr

POINTS = [
    models.PointStruct(id=number, vector=[1.0, number - 7.0], payload={"text": "CANARY-text"})
    for number in (7, 8)
]
VECTORS = models.VectorParams(size=2, distance=models.Distance.COSINE)


def notes():
    collection = chromadb.EphemeralClient().get_or_create_collection("notes", embedding_function=None)
    collection.upsert(["near", "far"], [[1.0, 0.0], [0.0, 1.0]], documents=["CANARY-text"] * 2)
    return collection


def chroma():
    collection = notes()

    @fr.tool
    def search_notes(query):
        return collection.query([[1.0, 0.0]], n_results=1)["documents"][0]

    collection.peek()
    with fr.run():
        collection.query([[1.0, 0.0], [0.0, 1.0]], n_results=2)
        collection.get(["far"])
        search_notes("rollback")


async def qdrant():
    client, async_client = QdrantClient(":memory:"), AsyncQdrantClient(":memory:")
    client.create_collection("notes", VECTORS)
    client.upsert("notes", POINTS)
    await async_client.create_collection("notes", VECTORS)
    await async_client.upsert("notes", POINTS)
    with fr.run():
        client.query_points("notes", [1.0, 0.0])
        client.query_batch_points("notes", [models.QueryRequest(query=[1.0, 1.0], limit=1)])
        client.query_points_groups("notes", "text", [1.0, 0.0], group_size=1)
        client.scroll("notes")
        await async_client.retrieve(collection_name="notes", ids=[8])


def beneath_a_retriever():
    from crewai.knowledge.knowledge import Knowledge
    from crewai.knowledge.storage.knowledge_storage import KnowledgeStorage

    collection = notes()

    class Storage(KnowledgeStorage):
        def search(self, query, **options):
            return [{"id": name} for name in collection.query([[1.0, 0.0]], n_results=1)["ids"][0]]

    knowledge = Knowledge.model_construct(collection_name="wiki", storage=Storage.model_construct())
    with fr.run():
        knowledge.query(["rollback"])
