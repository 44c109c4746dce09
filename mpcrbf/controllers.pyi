from controllers import *  # noqa: F403
