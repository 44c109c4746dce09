from plants import *  # noqa: F403
