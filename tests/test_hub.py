"""Cache-first loading, against a local HTTP server that stands in for the hub."""

import hashlib
import shutil
import socket
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub as hub
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from activeview.errors import ActiveViewError
from activeview.hub import load_cache_first
from activeview.osr.backbone_model import load_tower
from activeview.osr.describer import Describer
from activeview.osr.questions import ModelSettings
from activeview.osr.sentences import DEFAULT_SENTENCE_ENCODER, embed_sentences
from activeview.perception.clip import ModelSpec
from activeview.perception.clip_model import ClipModel

FILE_CONTENT = b"model weights"
MODEL_LOADERS = {
    "open_clip": partial(
        ClipModel, ModelSpec("ViT-B-32-quickgelu", "openai", 512), "fp32", "cpu", False
    ),
    "timm": partial(load_tower, "timm", "resnet18.a1_in1k", "fp32", "cpu"),
    "dinov2": partial(load_tower, "transformers", "facebook/dinov2-small", "fp32", "cpu"),
    "sentence_encoder": partial(embed_sentences, ["a bird"]),
    "describer": partial(
        Describer, ModelSettings("HuggingFaceTB/SmolVLM-256M-Instruct", device="cpu")
    ),
}


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.request_methods.append(self.command)
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(FILE_CONTENT).hexdigest())
        self.send_header("Content-Length", str(len(FILE_CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(FILE_CONTENT)


@pytest.fixture
def hub_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", False)
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.request_methods = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def download_file(hub_server, tmp_path):
    endpoint = f"http://127.0.0.1:{hub_server.server_port}"
    return partial(
        hub.hf_hub_download, "a/b", "weights", endpoint=endpoint, cache_dir=tmp_path, token=False
    )


def test_load_cache_first_downloads_once(hub_server, download_file):
    expected = load_cache_first(download_file)
    assert hub_server.request_methods == ["HEAD", "GET"]
    actual = load_cache_first(download_file)
    assert actual == expected
    assert hub_server.request_methods == ["HEAD", "GET"]
    assert not hub.is_offline_mode()


def test_load_cache_first_oversized_timeout(download_file, monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_ETAG_TIMEOUT", 10**12)
    actual = Path(load_cache_first(download_file)).read_bytes()
    assert actual == FILE_CONTENT
    assert hub.constants.HF_HUB_ETAG_TIMEOUT == 10**12


def test_load_cache_first_user_offline_mode(hub_server, download_file, monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(LocalEntryNotFoundError):
        load_cache_first(download_file)
    assert hub_server.request_methods == []
    assert hub.is_offline_mode()


@pytest.mark.parametrize("name", MODEL_LOADERS)
def test_model_loader_cached_weights_use_no_network(name, monkeypatch):
    MODEL_LOADERS[name]()
    hub.close_session()  # A pooled connection would need no name lookup.
    requested_hosts = []

    def refuse_lookup(host, *args, **kwargs):
        requested_hosts.append(host)
        raise socket.gaierror(f"unexpected lookup of {host}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse_lookup)
    MODEL_LOADERS[name]()
    assert requested_hosts == []


def test_embed_sentences_missing_vocabulary_file(tmp_path):
    embed_sentences(["a bird"])
    for filename in ("config.json", "model.safetensors"):
        shutil.copy(hub.try_to_load_from_cache(DEFAULT_SENTENCE_ENCODER, filename), tmp_path)
    with pytest.raises(ActiveViewError, match="has no vocabulary file"):
        embed_sentences(["a bird"], str(tmp_path))
