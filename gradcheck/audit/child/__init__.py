"""Run a function on a submission in a fresh, confined process.

pool.py      the caller's side: starts servers and sends them requests
server.py    preloads the function, forks a child for each request and watches it
work.py      the child: reads the submission, confines itself, calls the function, replies
confine.py   limits, Landlock and seccomp
"""
