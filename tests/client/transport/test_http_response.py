import http.client

import pytest
from starlette.responses import Response

from flight_recorder_client.transport.delivery import PROTOBUF
from flight_recorder_client.transport.http_response import HttpResponse, read_answer
from flight_recorder_processor.server.fact_messages import format_answer
from flight_recorder_processor.web.browsers import SENDER_HEADERS

HEAD = b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\ncontent-type: %b\r\n" % PROTOBUF.encode()
OWN = HEAD + b"x-content-type-options: nosniff\r\n\r\nreceipt"


def arriving(*pieces):
    waiting = [piece for piece in pieces if piece]

    def receive(size):
        piece = waiting.pop(0) if waiting else b""
        waiting[:0] = [piece[size:]] if len(piece) > size else []
        return piece[:size]

    return receive


def test_an_answer_is_the_same_however_it_is_split():
    for cut in range(len(OWN)):
        receive = arriving(OWN[:cut], OWN[cut : cut + 2], OWN[cut + 2 :])
        assert read_answer(receive) == (HttpResponse(200, PROTOBUF, b"receipt"), True)


def test_an_answer_that_is_cut_before_its_body_ends_gives_no_part_of_it():
    for cut in range(len(OWN) - len(b"receipt"), len(OWN)):
        with pytest.raises(http.client.IncompleteRead):
            read_answer(arriving(OWN[:cut]))


def test_the_recorders_success_needs_no_general_parser(monkeypatch):
    sent = Response(b"receipt", media_type=PROTOBUF)
    monkeypatch.delattr(http.client, "HTTPResponse")
    receive = arriving(format_answer(200, [*sent.raw_headers, *SENDER_HEADERS.items()], sent.body))
    assert read_answer(receive) == (HttpResponse(200, PROTOBUF, b"receipt"), True)


def test_a_connection_that_a_proxy_will_close_is_not_kept():
    receive = arriving(HEAD + b"Connection: close\r\n\r\nreceipt")
    assert read_answer(receive) == (HttpResponse(200, PROTOBUF, b"receipt"), False)
