import socket


def test_a_server_of_its_own_answers(tmp_path):
    (tmp_path / "page").write_bytes(b"hello")
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        with server.accept()[0] as connection:
            connection.sendall((tmp_path / "page").read_bytes())
        assert client.recv(5) == b"hello"
