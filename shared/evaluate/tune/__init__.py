"""Finding the engine, precision and number of workers that suit this CPU and the user's texts."""
