# fish completion for clyde. Past the first word, the program itself gives the candidates.
function __clyde_complete
    # BEGIN the commands, generated from clyde's command-line definitions
    set -l commands \
        start\t'Start a named session' \
        resume\t'Carry on with a session' \
        fork\t'Branch a session, leaving the original as it is' \
        incognito\t'Start a session that leaves nothing on disk, even if it crashes' \
        attach\t'Show a live session as it stands. Leaving does not stop it' \
        ps\t'List the sessions that are live or have news, those that need you first' \
        board\t'Watch and steer all live sessions on one screen' \
        send\t'Send a message to a session, waking it in the background if it has no process' \
        answer\t'Answer what a session asks' \
        wait\t'Wait until sessions have finished or ask, and print the answer or the ask' \
        stop\t'Stop sessions. clyde resume carries on with a turn that was cut off' \
        explain\t'Show the settings that a session would run with, and where each comes from' \
        review\t'Review changes, reading only, and print the findings worst first' \
        up\t'Run the declared sessions side by side, with nobody to ask' \
        bonnie\t'Work on this project\'s sessions in a browser' \
        list\t'List this project\'s sessions, most recently used first' \
        inspect\t'Show a session\'s settings, context, usage, forks and files' \
        path\t'Print the folder that a session works in, as for cd (clyde path NAME)' \
        rename\t'Give a session another name' \
        delete\t'Delete sessions and all that is theirs alone. Their forks stay whole' \
        tree\t'Draw which sessions were forked from which' \
        log\t'Print a session\'s conversation, with your messages numbered' \
        search\t'Find sessions by what was said or done in them' \
        rewind\t'Take a session\'s files and conversation back to before a message' \
        diff\t'Show what a session changed, or how the files of two sessions differ' \
        merge\t'Bring a fork\'s file changes and findings into its parent' \
        sync\t'Rebase a session\'s work, uncommitted too, onto the branch that its worktree came from' \
        land\t'Commit, sync and verify the work of each session, and fast-forward its target' \
        pick\t'Land one fork of --try, and delete the others' \
        why\t'Name the session and message that wrote each line of a file' \
        export\t'Write a session out, to read or to import elsewhere' \
        import\t'Bring in an exported session, or this project\'s sessions of another agent' \
        prune\t'Delete this project\'s sessions that have not been used for some time, or whose work has landed' \
        trash\t'List, restore or remove the ignored files that went with deleted worktrees' \
        usage\t'Sum the tokens and money spent, over every project' \
        init\t'Write a commented settings file for this project; nothing needs it first' \
        config\t'Read and change settings' \
        profiles\t'List the profiles: the built-in presets, yours and the project\'s' \
        trust\t'Review and accept what this project\'s settings ask for' \
        permissions\t'List, test, add or remove permission rules, or judge past calls again' \
        hooks\t'List the hooks in force, or copy those of other agents' \
        map\t'Ask the code map where things are defined and what depends on them' \
        mcp\t'Add, list and sign in to MCP servers' \
        skills\t'List the skills and Markdown commands, each with its origin and state' \
        agents\t'List the types of sub-agent, each with its origin and state' \
        plugin\t'Install and manage plugins, or copy those of other agents' \
        scan\t'Look through a skill, agent file or plugin for signs of an attack' \
        data\t'Profile a data file, or query data files with read-only SQL' \
        check\t'Run the project\'s checkers and tests: Python, Cargo, npm and Go' \
        login\t'Store a provider\'s API key, typed unseen or piped in' \
        logout\t'Forget stored API keys' \
        models\t'List the models that can be used, or get one for this machine' \
        eval\t'Check that models can use tools, and score them on small tasks' \
        setup\t'Walk through a model, what you have set up in other agents, and completions' \
        doctor\t'Check the installation, settings, keys, provider, sandbox, store and servers' \
        update\t'Move to the newest version, from the release address or git source that this copy came from' \
        completion\t'Print the script that completes commands, flags, sessions, profiles, models and styles' \
        ;
    # END
    set -l before (commandline --current-process --tokenize --cut-at-cursor)
    set -l current (commandline --current-token | string unescape)
    test (count $before) -eq 1; and string match -- "$current*" $commands
    or clyde __complete fish $before "$current" 2>/dev/null
end
complete --command clyde --keep-order --no-files --arguments '(__clyde_complete)'
