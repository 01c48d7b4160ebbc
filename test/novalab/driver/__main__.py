"""Runs one cloud for the Go package novalab, and serves it on loopback.

The argument is a directory to work in. The file "port" appears there once the
cloud answers. /compute and /placement are the real APIs, where every caller is
an administrator. POST /lab/NAME calls the method NAME of Controls.
"""

import gc
import os
import sys

# Loading Nova makes millions of objects that live on, and searching them for
# garbage again and again would slow the start. So would eventlet's own resolver.
GC_THRESHOLDS = gc.get_threshold()
gc.set_threshold(0)
os.environ["EVENTLET_NO_GREENDNS"] = "yes"
# The libraries look for config files there, and write a cache.
os.environ["HOME"] = sys.argv[1]

import nova.monkey_patch  # It must precede every import of a library.

import json
import pathlib
import tempfile

import eventlet.wsgi
import paste.urlmap
import webob
import webob.dec

import cloud
import controls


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
    tempfile.tempdir = str(work)
    openstack = cloud.Cloud()
    openstack.setUp()
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)

    routes = paste.urlmap.URLMap()
    routes["/compute"] = openstack.compute_api()
    routes["/placement"] = openstack.placement_api()
    routes["/lab"] = serve_controls(controls.Controls(openstack))
    listener = eventlet.listen(("127.0.0.1", 0))
    (work / "port.new").write_text(str(listener.getsockname()[1]))
    (work / "port.new").rename(work / "port")
    eventlet.wsgi.server(listener, routes, log_output=False)


main(pathlib.Path(sys.argv[1]))
