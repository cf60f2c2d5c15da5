"""The wire protocols: for each, one encoder of requests and one decoder of replies."""
