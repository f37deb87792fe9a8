import gradcheck

test_net = gradcheck.suite("net.py")
