"""Runs one cloud for the Go package novalab, and serves it on loopback.

The argument is a directory to work in. The file "port" appears there once the
cloud answers. /compute and /placement are the real APIs, where every caller is
an administrator. POST /lab/NAME calls the method NAME of Controls.
"""

import nova.monkey_patch  # noqa: F401 It must precede every other import.

import gc
import json
import os
import pathlib
import sys
import tempfile

import eventlet.wsgi
import paste.urlmap
import webob
import webob.dec


def serve_controls(controls):
    @webob.dec.wsgify
    def app(request):
        method = getattr(controls, request.path_info.strip("/"))
        try:
            return webob.Response(json.dumps(method(**request.json)))
        except (Exception, SystemExit) as error:  # A bad command line exits.
            return webob.Response(f"{type(error).__name__}: {error}", status=409)

    return app


def main(work):
    os.environ["HOME"] = tempfile.tempdir = str(work)

    # Loading Nova makes millions of objects that live on, and searching them
    # for garbage again and again would slow the start.
    gc.disable()
    import cloud
    import controls

    nova = cloud.Cloud()
    nova.setUp()
    gc.freeze()
    gc.enable()

    routes = paste.urlmap.URLMap()
    routes["/compute"] = nova.compute_api()
    routes["/placement"] = nova.placement_api()
    routes["/lab"] = serve_controls(controls.Controls(nova))
    listener = eventlet.listen(("127.0.0.1", 0))
    (work / "port.new").write_text(str(listener.getsockname()[1]))
    (work / "port.new").rename(work / "port")
    eventlet.wsgi.server(listener, routes, log_output=False)


main(pathlib.Path(sys.argv[1]))
